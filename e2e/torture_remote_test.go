package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/trailhook/trailhook/internal/localdb"
)

const tortureStream = "TRAILHOOK_aa"

// farSite is a cluster of three NATS servers, each behind a proxy.
type farSite struct {
	cluster localdb.Cluster
	proxies []*localdb.Proxy
}

func (s *ordeal) openFarSite() {
	cluster, err := localdb.StartCluster(background, 3)
	s.t.Cleanup(cluster.Remove)
	must(s.t, err)
	s.far = &farSite{cluster: cluster}
	for _, server := range cluster {
		proxy, err := localdb.NewProxy(server, 0)
		must(s.t, err)
		s.t.Cleanup(proxy.Close)
		s.far.proxies = append(s.far.proxies, proxy)
	}
}

func (f *farSite) parameters() string {
	var urls []string
	for _, proxy := range f.proxies {
		urls = append(urls, proxy.URL(""))
	}
	return fmt.Sprintf("RMTHOST '%s'\nRMTTRAIL aa", strings.Join(urls, ","))
}

func (f *farSite) each(act func(*localdb.Proxy)) {
	for _, proxy := range f.proxies {
		act(proxy)
	}
}

func (f *farSite) deleteTrail() error {
	return f.cluster.With(func(js jetstream.JetStream) error {
		if err := js.DeleteStream(background, tortureStream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
}

func passingRemotely() []fault {
	return []fault{
		{"NATS connections cut", 1500, func(s *ordeal) bool { s.far.each((*localdb.Proxy).Cut); return true }},
		{"NATS leader lost", 100, (*ordeal).loseLeader},
		{"NATS leader frozen, then woken", 60, (*ordeal).freezeLeader},
		{"partition from every NATS server", 60, (*ordeal).partition},
		{"takeover by a standby", 60, (*ordeal).takeOver},
	}
}

func (s *ordeal) leader() (leader *localdb.Server) {
	s.awaitProgress()
	s.insist("a leader", func() bool {
		leader, _ = s.far.cluster.Leader(background, tortureStream)
		return leader != nil
	})
	return leader
}

// awaitNews waits until the target has a transaction that the source has not had yet.
func (s *ordeal) awaitNews() {
	var before, now int
	s.insist("the source", func() bool { return s.source.fresh().scan("SELECT count(*) FROM journal", &before) })
	if !s.awaitCatchUp(func() bool {
		time.Sleep(50 * time.Millisecond)
		return s.target.fresh().scan("SELECT count(*) FROM journal", &now) && now > before
	}) {
		s.t.Fatalf("the target gets no new transaction\n%s", s.statusText())
	}
}

func (d *database) scan(query string, number *int) bool {
	rows, _ := d.try(query)
	_, err := fmt.Sscan(rows, number)
	return err == nil
}

func (s *ordeal) loseLeader() bool {
	leader := s.leader()
	leader.Crash()
	s.awaitNews()
	must(s.t, leader.Resume(background))
	return true
}

// freezeLeader leaves a server that wakes in the belief that it leads.
func (s *ordeal) freezeLeader() bool {
	leader := s.leader()
	must(s.t, leader.Signal(syscall.SIGSTOP))
	defer func() { must(s.t, leader.Signal(syscall.SIGCONT)) }()
	s.awaitNews()
	return true
}

// partition drops what is on its way, and may outlast the lease.
func (s *ordeal) partition() bool {
	s.far.each(func(p *localdb.Proxy) { p.Refuse(true); p.Hang() })
	s.await(time.Duration(s.random.IntN(7000))*time.Millisecond, func() bool { return false })
	s.far.each(func(p *localdb.Proxy) { p.Refuse(false) })
	s.awaitNews()
	return true
}

// takeOver suspends the owner until a standby is at work, and wakes it beside that.
func (s *ordeal) takeOver() bool {
	fmt.Fprintln(s.agent.orders, "none")
	s.awaitNews()
	s.copyToOtherHome("dirprm/ext.prm", "dirprm/rep.prm")
	owner, standby := s.agent, s.launch(s.otherHome(), "none", "run", "--standby", "dirprm")
	must(s.t, owner.Process.Signal(syscall.SIGSTOP))
	s.awaitNews()
	_ = owner.Process.Signal(syscall.SIGCONT) // An earlier fault may have ended it.
	s.awaitNews()
	standby.kill()
	s.awaitNews()
	return true
}

// graveRemotely leaves out what is done to a trail's files, and the second copy, which a lease keeps out.
func graveRemotely() []fault {
	return slices.DeleteFunc(grave(), func(f fault) bool {
		return slices.Contains([]string{"flipped byte", "missing segment", "SIGSTOP while a second copy starts"}, f.name)
	})
}
