package localdb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	_ "github.com/microsoft/go-mssqldb" // It registers the driver.
)

// SQLServer is the running server that TRAILHOOK_TEST_SQLSERVER names, by a URL with a sysadmin's login and no database.
var SQLServer Kind = sqlServer{}

type sqlServer struct{}

func (sqlServer) String() string { return "SQL Server" }

func (sqlServer) login() (scheme, user, database string) { return "sqlserver", "", "master" }

func (sqlServer) signals() (stop, crash syscall.Signal) { return 0, 0 }

func (sqlServer) initialize(s *Server) (err error) {
	address := os.Getenv("TRAILHOOK_TEST_SQLSERVER")
	if address == "" {
		return fmt.Errorf("SQL Server is %w; set TRAILHOOK_TEST_SQLSERVER", ErrNotInstalled)
	}
	if s.external, err = url.Parse(address); err != nil {
		return errors.New("TRAILHOOK_TEST_SQLSERVER is not a URL")
	}
	s.Password, _ = s.external.User.Password()
	return nil
}

func (sqlServer) serve(*Server) (*exec.Cmd, error) { return nil, errors.ErrUnsupported }

func (sqlServer) connect(ctx context.Context, s *Server, database string) (Conn, error) {
	pool, err := sql.Open("sqlserver", s.URL(database))
	if err != nil {
		return nil, err
	}
	conn, err := pool.Conn(ctx)
	return sqlServerConn{pool, conn}, err
}

type sqlServerConn struct {
	pool *sql.DB
	conn *sql.Conn
}

func (c sqlServerConn) Close() {
	_ = c.conn.Close()
	_ = c.pool.Close()
}

// Rows takes batches with a line of GO between them.
func (c sqlServerConn) Rows(ctx context.Context, text string) (result string, err error) {
	for batch := range strings.SplitSeq(text, "\nGO\n") {
		if strings.TrimSpace(batch) != "" && err == nil {
			result, err = c.batch(ctx, batch)
		}
	}
	return result, err
}

func (c sqlServerConn) batch(ctx context.Context, text string) (string, error) {
	rows, err := c.conn.QueryContext(ctx, text)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var last [][][]byte
	for more := true; more; more = rows.NextResultSet() {
		columns, _ := rows.ColumnTypes()
		for last = nil; rows.Next(); {
			row, into := make([][]byte, len(columns)), make([]any, len(columns))
			for i := range into {
				into[i] = &row[i]
			}
			if err := rows.Scan(into...); err != nil {
				return "", err
			}
			for i, column := range columns {
				if column.DatabaseTypeName() == "DATE" && row[i] != nil {
					row[i] = row[i][:len(time.DateOnly)]
				}
			}
			last = append(last, row)
		}
	}
	return lines(last), rows.Err()
}
