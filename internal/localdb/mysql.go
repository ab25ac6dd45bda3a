package localdb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

var (
	// MySQL is the one in TRAILHOOK_MYSQL_BIN.
	MySQL Kind = mySQL{}
	// MariaDB is the one on the PATH or in /usr/sbin.
	MariaDB Kind = mySQL{mariaDB: true}
)

type mySQL struct{ mariaDB bool }

func (m mySQL) String() string { return map[bool]string{false: "MySQL", true: "MariaDB"}[m.mariaDB] }

func (m mySQL) login() (scheme, user, database string) {
	return strings.ToLower(m.String()), "admin", "mysql"
}

func (mySQL) signals() (stop, crash syscall.Signal) { return syscall.SIGTERM, syscall.SIGKILL }

// command runs as the present user, which these servers allow even to root.
func (m mySQL) command(s *Server, name string, args ...string) (*exec.Cmd, error) {
	path, err := exec.LookPath(name)
	if folder := os.Getenv("TRAILHOOK_MYSQL_BIN"); !m.mariaDB && folder == "" {
		return nil, fmt.Errorf("MySQL is %w; set TRAILHOOK_MYSQL_BIN to the folder of mysqld", ErrNotInstalled)
	} else if !m.mariaDB {
		path, err = exec.LookPath(filepath.Join(folder, name))
	} else if err != nil {
		path, err = exec.LookPath("/usr/sbin/" + name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w", m, ErrNotInstalled, err)
	}
	first := []string{"--no-defaults", "--datadir=" + filepath.Join(s.Folder, "data"), "--tmpdir=" + s.Folder}
	if os.Geteuid() == 0 {
		first = append(first, "--user=root")
	}
	return s.command(path, nil, append(first, args...)...), nil
}

func (m mySQL) initialize(s *Server) error {
	name, args := "mysqld", []string{"--initialize-insecure", "--innodb-doublewrite=0"}
	if m.mariaDB {
		name, args = "mariadb-install-db", []string{"--skip-test-db"}
	}
	command, err := m.command(s, name, args...)
	login := fmt.Sprintf("SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS admin IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO admin WITH GRANT OPTION;\n", s.Password)
	if err := errors.Join(err, s.WriteFile("login.sql", []byte(login))); err != nil {
		return err
	}
	return run(command)
}

func (m mySQL) serve(s *Server) (*exec.Cmd, error) {
	name, own := "mysqld", []string{"mysqlx=OFF"}
	if m.mariaDB {
		name, own = "mariadbd", []string{"binlog-format=ROW"}
	}
	var args []string
	for _, setting := range slices.Concat([]string{
		"port=" + strconv.Itoa(s.Port), "bind-address=127.0.0.1", "socket=" + filepath.Join(s.Folder, "socket"), "init-file=" + filepath.Join(s.Folder, "login.sql"),
		"skip-name-resolve", "log-bin=binlog", "server-id=" + strconv.Itoa(s.Port),
	}, own, s.settings) {
		args = append(args, "--"+setting)
	}
	return m.command(s, name, args...)
}

func (mySQL) connect(ctx context.Context, s *Server, database string) (Conn, error) {
	conn, err := client.ConnectWithContext(ctx, "127.0.0.1:"+strconv.Itoa(s.Port), "admin", s.Password, database, time.Minute, func(conn *client.Conn) error {
		return errors.Join(conn.SetCapability(mysql.CLIENT_MULTI_STATEMENTS), conn.SetCapability(mysql.CLIENT_MULTI_RESULTS), conn.SetCollation("utf8mb4_general_ci"))
	})
	if err != nil {
		return nil, err
	}
	_, err = conn.Execute("SET NAMES utf8mb4, time_zone = '+00:00'")
	return mySQLConn{conn}, err
}

type mySQLConn struct{ conn *client.Conn }

func (c mySQLConn) Close() { _ = c.conn.Quit() }

func (c mySQLConn) Rows(_ context.Context, sql string) (text string, failure error) {
	if sql == "" {
		return "", nil
	}
	_, err := c.conn.ExecuteMultiple(sql, func(result *mysql.Result, err error) {
		if text, failure = "", err; err != nil || result.Resultset == nil {
			return
		}
		rows := make([][][]byte, len(result.RowDatas))
		for i, rest := range result.RowDatas {
			for len(rest) > 0 {
				value, null, size, _ := mysql.LengthEncodedString(rest)
				if value = append([]byte{}, value...); null {
					value = nil
				}
				rows[i], rest = append(rows[i], value), rest[size:]
			}
		}
		text = lines(rows)
	})
	return text, errors.Join(failure, err)
}
