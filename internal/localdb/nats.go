package localdb

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is the nats-server in TRAILHOOK_NATS, on the PATH or in /usr/sbin, with JetStream. Its settings are lines of its file.
var NATS Kind = natsServer{}

type natsServer struct{}

func (natsServer) String() string { return "NATS" }

func (natsServer) login() (scheme, user, database string) { return "nats", "admin", "" }

func (natsServer) signals() (stop, crash syscall.Signal) { return syscall.SIGINT, syscall.SIGKILL }

func (natsServer) initialize(*Server) error { return nil }

func (natsServer) serve(s *Server) (*exec.Cmd, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv("TRAILHOOK_NATS"), "nats-server"))
	if err != nil {
		if path, err = exec.LookPath("/usr/sbin/nats-server"); err != nil {
			return nil, fmt.Errorf("nats-server is %w", ErrNotInstalled)
		}
	}
	config := fmt.Sprintf("listen: 127.0.0.1:%d\nserver_name: n%[1]d\njetstream { store_dir: data }\n", s.Port)
	if s.Password != "" {
		config += fmt.Sprintf("authorization { user: admin, password: %q }\n", s.Password)
	}
	return s.command(path, nil, "-c", "config"), s.WriteFile("config", []byte(config+strings.Join(s.settings, "\n")))
}

// connect takes a server that wants more than a password for one that is up.
func (natsServer) connect(_ context.Context, s *Server, _ string) (Conn, error) {
	conn, err := net.Dial("tcp", s.address())
	return natsConn{conn}, err
}

type natsConn struct{ conn net.Conn }

func (natsConn) Rows(context.Context, string) (string, error) { return "", nil }

func (c natsConn) Close() { _ = c.conn.Close() }

// Cluster is NATS servers that know each other, and tell their clients of no other.
type Cluster []*Server

// StartCluster returns once the servers have a leader.
func StartCluster(ctx context.Context, size int) (cluster Cluster, err error) {
	ports, routes, password := make([]int, size), make([]string, size), rand.Text()
	for i := range ports {
		if ports[i], err = FreePort(); err != nil {
			return nil, err
		}
		routes[i] = fmt.Sprintf(`"nats://127.0.0.1:%d"`, ports[i])
	}
	for _, port := range ports {
		var settings []string
		if size > 1 {
			settings = append(settings, fmt.Sprintf("cluster { name: c, listen: 127.0.0.1:%d, no_advertise: true, routes: [%s] }", port, strings.Join(routes, ",")))
		}
		server, err := start(ctx, &Server{Kind: NATS, Password: password, settings: settings})
		if err != nil {
			cluster.Remove()
			return nil, err
		}
		cluster = append(cluster, server)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := cluster.With(func(js jetstream.JetStream) error {
			_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "ready", Replicas: size})
			return errors.Join(err, js.DeleteStream(ctx, "ready"))
		})
		if err == nil || time.Now().After(deadline) {
			return cluster, err
		}
	}
}

// URLs returns the login to any of them.
func (c Cluster) URLs() string {
	urls := make([]string, len(c))
	for i, server := range c {
		urls[i] = server.URL("")
	}
	return strings.Join(urls, ",")
}

// With does something on a connection of its own.
func (c Cluster) With(work func(jetstream.JetStream) error) error {
	conn, err := nats.Connect(c.URLs())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Second))
	if err != nil {
		return err
	}
	return work(js)
}

// Leader returns the server that leads a stream.
func (c Cluster) Leader(ctx context.Context, name string) (leader *Server, err error) {
	err = c.With(func(js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, name)
		for _, server := range c {
			if err == nil && stream.CachedInfo().Cluster.Leader == fmt.Sprint("n", server.Port) {
				leader = server
				return nil
			}
		}
		return errors.Join(err, errors.New("the stream has no leader"))
	})
	return leader, err
}

// Remove ends the servers and deletes their files.
func (c Cluster) Remove() {
	for _, server := range c {
		server.Remove()
	}
}
