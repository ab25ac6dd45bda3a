package group

import (
	"cmp"
	"context"
	"regexp"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/internal/pipeline"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
)

// Session is a group on one connection, and on those that DBLOGIN adds.
type Session struct {
	*Group
	// Router compiles the file's TABLE and MAP statements.
	Router *pipeline.Router
	conns  map[*ast.Login]db.Conn
	calls  map[*ast.Hook]*mapping.RootCall
	memory *sqlexec.Memory
}

func (g *Group) newSession(conn db.Conn) *Session {
	if g.variables == nil {
		g.variables, g.settings = map[*ast.Hook]*mapping.Variable{}, map[*ast.Login][]db.Setting{}
	}
	return &Session{Group: g, memory: &g.Memory, conns: map[*ast.Login]db.Conn{nil: conn}, calls: map[*ast.Hook]*mapping.RootCall{}}
}

// Begin brings back the session's settings, and runs the standalone statements that have not run since the start.
func (g *Group) Begin(ctx context.Context, conn db.Conn) (*Session, error) {
	s := g.newSession(conn)
	g.connected = true
	err := conn.Restore(ctx, g.settings[nil])
	if err == nil {
		err = s.runStartJobs(ctx)
	}
	if err == nil {
		err = s.route(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Fork returns a session with the same settings on another connection, whose hooks remember apart. It runs no standalone statement.
func (s *Session) Fork(ctx context.Context, conn db.Conn, memory *sqlexec.Memory) (*Session, error) {
	fork := s.newSession(conn)
	fork.memory = memory
	if err := conn.Restore(ctx, s.settings[nil]); err != nil {
		return nil, err
	}
	return fork, fork.route(ctx)
}

var onlySets = regexp.MustCompile(`(?i)^\s*SET\s[^;]*;?\s*$`)

// Inspect is Begin for a command that must change nothing. Of the standalone statements it runs only SET.
func (g *Group) Inspect(ctx context.Context, conn db.Conn) (*Session, diag.List) {
	s := g.newSession(conn)
	var problems diag.List
	for _, job := range g.File.Jobs {
		conn, err := s.conn(ctx, job.Login)
		switch {
		case err != nil:
		case job.Assign != nil:
			_, err = s.rootCall(ctx, job)
		case onlySets.MatchString(job.Text):
			err = conn.Script(ctx, job.Text, 0)
		}
		problems.Add(job.Pos, err)
	}
	problems.Add(g.File.Pos, s.route(ctx))
	return s, problems
}

func (s *Session) route(ctx context.Context) (err error) {
	s.Router, err = pipeline.NewRouter(ctx, s.File, s.conns[nil], s.Binder(s.conns[nil], s.File.Kind == ast.Extract), s.variables)
	return err
}

// Binder binds hooks on a connection.
func (s *Session) Binder(conn db.Conn, readOnly bool) *sqlexec.Binder {
	return &sqlexec.Binder{Calls: conn, ReadOnly: readOnly, Memory: s.memory, Status: s.Status, Trace: s.Report}
}

// Another opens a second connection like the session's own. The caller closes it.
func (s *Session) Another(ctx context.Context) (db.Conn, error) { return s.reopen(ctx, nil) }

func (g *Group) reopen(ctx context.Context, login *ast.Login) (db.Conn, error) {
	conn, err := g.Connect(ctx, *cmp.Or(login, &g.File.Login))
	if err != nil {
		return nil, err
	}
	if err := conn.Restore(ctx, g.settings[login]); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (s *Session) conn(ctx context.Context, login *ast.Login) (db.Conn, error) {
	if s.conns[login] == nil {
		conn, err := s.reopen(ctx, login)
		if err != nil {
			return nil, err
		}
		s.conns[login] = conn
	}
	return s.conns[login], nil
}

// CompileRootCall compiles a clause that runs with no row.
func (s *Session) CompileRootCall(ctx context.Context, binder *sqlexec.Binder, tables string, clause *ast.Hook, variables []*ast.Hook) (*mapping.RootCall, error) {
	compiler := mapping.Compiler{File: s.File, Variables: s.variables, Bind: func(_ string, clause *ast.Hook, args []sqlexec.Arg) (*sqlexec.Hook, error) {
		return binder.Bind(ctx, tables, clause, args)
	}}
	return compiler.CompileRootCall(clause, variables)
}

// Close closes the connections that the session opened itself.
func (s *Session) Close() {
	for login, conn := range s.conns {
		if login != nil {
			conn.Close()
		}
	}
}
