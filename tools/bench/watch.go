package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

// drainWatched is a drain that is scraped every second, with a console that polls every two.
func (p *pipeline) drainWatched() (usage, error) {
	port, err := localdb.FreePort()
	if err != nil {
		return usage{}, err
	}
	ticks := 0
	defer every(time.Second, func() {
		for _, path := range []string{"metrics", "state.json"}[:1+ticks%2] {
			if response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/%s", port, path)); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
			}
		}
		ticks++
	})()
	return p.run("run", "--drain", "dirprm", "--listen", fmt.Sprint(":", port))
}

func every(interval time.Duration, do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-time.After(interval):
				do()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// measureStatus times the command while the agent works off a backlog.
func (b *bench) measureStatus() error {
	p, err := b.setUp(eventsSchema, "events")
	if err != nil {
		return err
	}
	defer p.remove()
	if err := b.script(b.source, "work", b.backlog(workload{transactions: 200, transaction: "INSERT INTO events SELECT i * 10000 + g, g, 1, now(), md5(g::text) FROM generate_series(1, 10000) g"})); err != nil {
		return err
	}
	var times []float64
	stop := every(200*time.Millisecond, func() {
		if used, err := p.run("status"); err == nil {
			times = append(times, used.elapsed.Seconds()*1000)
		}
	})
	_, err = p.run("run", "--drain", "dirprm")
	if stop(); err != nil || times == nil {
		return errors.Join(err, errors.New("status has not answered"))
	}
	fmt.Printf("%-18s %d calls  median %.0f ms  slowest %.0f ms\n", "status", len(times), median(times), slices.Max(times))
	return nil
}

// measureIdle counts the start too.
func (b *bench) measureIdle() error {
	p, err := b.setUp(eventsSchema, "events")
	if err != nil {
		return err
	}
	defer p.remove()
	agent, length := p.command("run", "dirprm", "--listen", ":0"), time.Duration(b.scale*float64(time.Minute))
	if err := agent.Start(); err != nil {
		return err
	}
	time.Sleep(length)
	if err := errors.Join(agent.Process.Signal(syscall.SIGTERM), agent.Wait()); err != nil {
		return err
	}
	fmt.Printf("%-18s %.2f%% of a core over %s\n", "idle", 100*(agent.ProcessState.UserTime()+agent.ProcessState.SystemTime()).Seconds()/length.Seconds(), length)
	return nil
}
