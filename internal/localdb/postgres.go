package localdb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is the PostgreSQL in TRAILHOOK_PG_BIN, or else the newest of Debian's, or else that on the PATH.
var Postgres Kind = postgres{}

type postgres struct{}

func (postgres) String() string { return "PostgreSQL" }

func (postgres) login() (scheme, user, database string) { return "postgres", "postgres", "postgres" }

func (postgres) signals() (stop, crash syscall.Signal) { return syscall.SIGINT, syscall.SIGQUIT }

// PostgresProgram returns the path of one of its programs.
func PostgresProgram(name string) (string, error) {
	const variable = "TRAILHOOK_PG_BIN"
	if folder := os.Getenv(variable); folder != "" {
		return filepath.Abs(filepath.Join(folder, name))
	}
	if debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb"); len(debian) > 0 {
		return filepath.Join(filepath.Dir(debian[len(debian)-1]), name), nil
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("PostgreSQL is %w; install version 14 or later, or set %s", ErrNotInstalled, variable)
	}
	return path, nil
}

func (postgres) command(s *Server, name string, args ...string) (*exec.Cmd, error) {
	path, err := PostgresProgram(name)
	owner, ownerErr := serverAccount()
	return s.command(path, owner, args...), errors.Join(err, ownerErr)
}

func (p postgres) initialize(s *Server) error {
	initdb, err := p.command(s, "initdb", "-D", "data", "-U", "postgres", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--locale=C", "--no-sync")
	if err := errors.Join(err, s.WriteFile("password", []byte(s.Password))); err != nil {
		return err
	}
	return run(initdb)
}

func (p postgres) serve(s *Server) (*exec.Cmd, error) {
	args := []string{"-D", "data"}
	for _, setting := range append([]string{"port=" + strconv.Itoa(s.Port), "listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical"}, s.settings...) {
		args = append(args, "-c", setting)
	}
	return p.command(s, "postgres", args...)
}

func (postgres) connect(ctx context.Context, s *Server, database string) (Conn, error) {
	conn, err := pgconn.Connect(ctx, s.URL(database)+"?datestyle=ISO&timezone=UTC&intervalstyle=postgres&extra_float_digits=3&bytea_output=hex")
	return postgresConn{conn}, err
}

type postgresConn struct{ conn *pgconn.PgConn }

func (c postgresConn) Close() { _ = c.conn.Close(context.Background()) }

func (c postgresConn) Rows(ctx context.Context, sql string) (string, error) {
	results, err := c.conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return "", err
	}
	return lines(results[len(results)-1].Rows), nil
}

// Pgbench returns a pgbench command for a database.
func (s *Server) Pgbench(ctx context.Context, database string, args ...string) (*exec.Cmd, error) {
	path, err := PostgresProgram("pgbench")
	command := exec.CommandContext(ctx, path, append(args, "-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-U", "postgres", database)...)
	command.Env = append(os.Environ(), "PGPASSWORD="+s.Password)
	return command, err
}
