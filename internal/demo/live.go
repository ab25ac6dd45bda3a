package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/trailhook/trailhook/internal/example"
	"github.com/trailhook/trailhook/internal/localdb"
)

const liveWrites = `DO $$ BEGIN FOR i IN 1..2000 LOOP
	INSERT INTO orders (customer_id, total) VALUES (1 + floor(random() * 3), random() * 100); COMMIT; PERFORM pg_sleep(0.001);
END LOOP; END $$`

func live(ctx context.Context, out io.Writer, stage *example.Stage) error {
	port, err := localdb.FreePort()
	if err != nil {
		return err
	}
	if _, err := stage.Play(ctx, "$ trailhook prepare dirprm"); err != nil {
		return err
	}
	agent := stage.Trailhook(ctx, "run", "dirprm", "--listen", ":"+strconv.Itoa(port))
	fmt.Fprintln(out, "$ trailhook run dirprm     (while the source takes orders)")
	if err := agent.Start(); err != nil {
		return err
	}
	fmt.Fprintf(out, "  The console is at http://127.0.0.1:%d/\n", port)
	err = watch(ctx, out, stage, port)
	if err == nil {
		err = errors.Join(show(ctx, out, stage, "$ trailhook status"), show(ctx, out, stage, "$ trailhook stats rep"))
	}
	if err := errors.Join(err, agent.Process.Signal(syscall.SIGTERM), agent.Wait()); err != nil {
		return err
	}
	if _, err := stage.Play(ctx, "$ trailhook run --drain dirprm"); err != nil {
		return err
	}
	fmt.Fprintln(out)
	const totals = "SELECT count(*), sum(total) FROM orders"
	return errors.Join(show(ctx, out, stage, "target> SELECT id, total, customer_id, customer_name FROM orders ORDER BY id DESC LIMIT 5"),
		show(ctx, out, stage, "source> "+totals), show(ctx, out, stage, "target> "+totals))
}

var (
	appliedMetric = regexp.MustCompile(`trailhook_rows_total\{group="rep",operation="insert",table="public.orders"\} (\S+)`)
	lagMetric     = regexp.MustCompile(`trailhook_lag_seconds\{group="rep"\} (\S+)`)
)

func watch(ctx context.Context, out io.Writer, stage *example.Stage, port int) error {
	written := make(chan error, 1)
	go func() {
		_, err := stage.Play(ctx, "source> "+liveWrites)
		written <- err
	}()
	for {
		select {
		case err := <-written:
			return err
		case <-time.After(time.Second):
		}
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/metrics", port))
		if err != nil {
			return err
		}
		metrics, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		if applied, lag := appliedMetric.FindSubmatch(metrics), lagMetric.FindSubmatch(metrics); applied != nil && lag != nil {
			seconds, _ := strconv.ParseFloat(string(lag[1]), 64)
			fmt.Fprintf(out, "  %5s orders applied, lag %.1f ms\n", applied[1], seconds*1000)
		}
	}
}
