// Package mysql implements the db interfaces for MySQL and MariaDB.
package mysql

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	driver "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// Engine is the name by which a trail knows this engine.
const Engine = "mysql"

const connectTimeout = 15 * time.Second

// Conn implements db.Conn.
type Conn struct {
	*Wire
	login db.Login
	// Version is as the server gives it, and Account is the login as a GRANT names it.
	Version, Account string
	MariaDB          bool
	// FoldsCase means that the names of databases and tables are kept in lower case.
	FoldsCase bool
	// MaxPacket is the largest command that the server takes.
	MaxPacket int
	database  string
	// identity names this connection's lock, by which another can find it, and its transactions.
	identity string
	status   uint16
	session  session
	// pinned holds the settings that values depend on.
	pinned       []string
	tableNumbers map[change.Name]int
	known        catalogCache
	watchdog     db.Watchdog
}

var _ db.Conn = (*Conn)(nil)

// Connect opens a connection.
func Connect(ctx context.Context, login db.Login) (*Conn, error) {
	c, err := Dial(ctx, login)
	if err != nil {
		return nil, err
	}
	if err := c.setUp(ctx); err != nil {
		c.Close()
		return nil, diag.At(login.Pos, err)
	}
	c.watchdog.Know(c)
	return c, nil
}

// Dial logs in, and leaves the session as the server makes it.
func Dial(ctx context.Context, login db.Login) (*Conn, error) {
	address := login.Secret()
	c := &Conn{login: login, database: strings.TrimPrefix(address.Path, "/"), tableNumbers: map[change.Name]int{}}
	if c.database == "" {
		return nil, diag.Errorf(login.Pos, "%s names no database", login).Fix("end the URL with /database")
	}
	security, err := tlsConfig(address)
	if err != nil {
		return nil, diag.At(login.Pos, err)
	}
	password, given := address.User.Password()
	if !given {
		password, _ = login.Env.Lookup("MYSQL_PWD")
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return c.watchdog.Watch(conn), conn.SetDeadline(time.Now().Add(connectTimeout))
	}
	host := net.JoinHostPort(cmp.Or(address.Hostname(), "localhost"), cmp.Or(address.Port(), "3306"))
	conn, err := client.ConnectWithDialer(ctx, "tcp", host, address.User.Username(), password, c.database, dial, func(conn *client.Conn) (err error) {
		for _, wanted := range []uint32{driver.CLIENT_FOUND_ROWS, driver.CLIENT_MULTI_STATEMENTS, driver.CLIENT_MULTI_RESULTS, driver.CLIENT_PS_MULTI_RESULTS} {
			err = errors.Join(err, conn.SetCapability(wanted))
		}
		conn.UnsetCapability(driver.CLIENT_DEPRECATE_EOF)
		conn.UnsetCapability(driver.CLIENT_QUERY_ATTRIBUTES)
		conn.SetAttributes(map[string]string{"program_name": "trailhook"})
		conn.SetTLSConfig(security)
		return errors.Join(err, conn.SetCollation("utf8mb4_general_ci"))
	})
	if err != nil {
		return nil, explainLogin(login, err)
	}
	c.Wire = newWire(conn.Conn.Conn)
	c.session.init()
	return c, c.SetDeadline(time.Time{})
}

// Unwatch is for a connection on which the server may rightly be silent for long.
func (c *Conn) Unwatch() { c.watchdog.Rest() }

// keptModes change how a user's SQL reads, and no value. All others give way to ownModes.
var keptModes = []string{"ANSI_QUOTES", "PIPES_AS_CONCAT", "IGNORE_SPACE", "ONLY_FULL_GROUP_BY", "ERROR_FOR_DIVISION_BY_ZERO", "HIGH_NOT_PRECEDENCE"}

// ownModes refuse what does not fit, and take whatever a source of the same engine can hold.
const ownModes = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

func (c *Conn) setUp(ctx context.Context) error {
	row, err := c.Row(ctx, "SELECT @@version, @@sql_mode, @@max_allowed_packet, CURRENT_USER(), @@lower_case_table_names")
	if err != nil {
		return err
	}
	c.Version, c.MariaDB, c.FoldsCase, c.identity = row[0], strings.Contains(row[0], "MariaDB"), row[4] != "0", "trailhook "+rand.Text()
	_, _ = fmt.Sscan(row[2], &c.MaxPacket)
	at := strings.LastIndex(row[3], "@")
	if c.Account = Quote(row[3][:at]) + "@" + Quote(row[3][at+1:]); !c.AtLeast("8.0.0", "10.11.0") {
		return diag.Errorf(diag.Pos{}, "the server runs version %s", c.Version).Fix("Trailhook needs MySQL 8.0 or MariaDB 10.11, or later")
	}
	modes := slices.DeleteFunc(strings.Split(row[1], ","), func(mode string) bool { return !slices.Contains(keptModes, mode) })
	const year = "31536000"
	err = c.Exec(ctx, `SET NAMES utf8mb4; SET sql_mode = '`+strings.Join(append(modes, ownModes), ",")+`', time_zone = '+00:00', lc_messages = 'en_US',
		autocommit = 1, completion_type = 0, foreign_key_checks = 1, unique_checks = 1, sql_safe_updates = 0, sql_auto_is_null = 0, sql_select_limit = 18446744073709551615,
		sql_quote_show_create = 1, wait_timeout = `+year+`, net_write_timeout = `+year+`, net_read_timeout = 3600
		/*M! , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */;
		SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; DO GET_LOCK('`+c.identity+`', 0)`)
	if err != nil {
		return err
	}
	_ = c.Exec(ctx, "/*!80029 SET xa_detach_on_prepare = 0 */") // It takes a privilege, and only hooks with temporary tables need it.
	c.session.role = db.AsClient
	c.pinned, err = c.Row(ctx, pinnedSQL)
	return err
}

// AtLeast compares the server's version with the one for its kind.
func (c *Conn) AtLeast(mySQL, mariaDB string) bool {
	version, _, _ := strings.Cut(c.Version, "-")
	if c.MariaDB {
		mySQL = mariaDB
	}
	order, _ := driver.CompareServerVersions(version, mySQL)
	return order >= 0
}

func (c *Conn) String() string {
	kind := "MySQL"
	if c.MariaDB {
		kind = "MariaDB"
	}
	version, _, _ := strings.Cut(c.Version, "-")
	return fmt.Sprintf("%s %s as %s", kind, version, strings.ReplaceAll(c.Account, "`", ""))
}

// Close ends the connection, which rolls back an open transaction.
func (c *Conn) Close() {
	_ = c.SetDeadline(time.Now().Add(time.Second))
	_, _ = c.Write(EndCommand(BeginCommand(nil, driver.COM_QUIT), 0))
	_ = c.Wire.Close()
}

// kill ends this connection's QUERY or CONNECTION from another. A number alone could be someone else's after a failover.
func (c *Conn) kill(what string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	other, err := Dial(ctx, c.login)
	if err != nil {
		return err
	}
	defer other.Close()
	_ = other.SetDeadline(time.Now().Add(3 * time.Second))
	id, err := other.Text(context.Background(), "SELECT IS_USED_LOCK('"+c.identity+"')")
	if id == "" {
		return cmp.Or(err, net.ErrClosed)
	}
	return other.Exec(context.Background(), "KILL "+what+" "+id)
}

// interrupt stops the statement on the server, and any wait for it.
func (c *Conn) interrupt() {
	_ = c.kill("CONNECTION")
	_ = c.Wire.Close()
}
