package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

// toPostgres is Trailhook into the PostgreSQL target. A replica's number is that of its workers.
const toPostgres consumer = "to_postgres"

var replicas = []consumer{native + "_0", native + "_1", native + "_2", native + "_4"}

// numbers yields n from 1 to a count.
func numbers(count int) string {
	const thousand = "(WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 999) SELECT n FROM s)"
	return fmt.Sprintf("(SELECT 1 + 1000 * a.n + b.n AS n FROM (WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s) a STRAIGHT_JOIN %s b HAVING n <= %d) numbers",
		(count-1)/1000, thousand, count)
}

func (b *bench) measureMySQL() error {
	w := workload{
		name: "mysql", transactions: 100_000, tables: "branches, tellers, accounts, history", maps: "MAP *, TARGET *;",
		schema: `CREATE TABLE branches (bid int PRIMARY KEY, bbalance int, filler char(88)); CREATE TABLE tellers (tid int PRIMARY KEY, bid int, tbalance int, filler char(84));
			CREATE TABLE accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84)); CREATE TABLE history (tid int, bid int, aid int, delta int, mtime datetime(6), filler char(22));
			INSERT INTO branches SELECT n, 0, NULL FROM ` + numbers(10) + "; INSERT INTO tellers SELECT n, (n - 1) DIV 10 + 1, 0, NULL FROM " + numbers(100) +
			"; INSERT INTO accounts SELECT n, (n - 1) DIV 100000 + 1, 0, '' FROM " + numbers(1_000_000) + " ORDER BY n",
		transaction: `SET @a = 1 + FLOOR(RAND() * 1000000), @b = 1 + FLOOR(RAND() * 10), @t = 1 + FLOOR(RAND() * 100), @d = FLOOR(RAND() * 10001) - 5000;
			UPDATE accounts SET abalance = abalance + @d WHERE aid = @a; UPDATE tellers SET tbalance = tbalance + @d WHERE tid = @t;
			UPDATE branches SET bbalance = bbalance + @d WHERE bid = @b; INSERT INTO history VALUES (@t, @b, @a, @d, NOW(6), NULL)`,
		consumers: append([]consumer{batched, toPostgres}, replicas...),
	}
	for _, sums := range []string{
		"count(*), sum(1.0 * aid * abalance) FROM accounts", "sum(1.0 * tid * tbalance) FROM tellers", "sum(1.0 * bid * bbalance) FROM branches", "count(mtime), sum(1.0 * (aid + tid + bid) * delta) FROM history",
	} {
		w.checks = append(w.checks, [2]string{"SELECT " + sums, "SELECT " + sums})
	}
	if err := b.catchUpFromMySQL(w); err != nil || !b.wants(toPostgres) {
		return err
	}
	peer := workloads[0]
	peer.name, peer.transactions, peer.consumers = "  from postgres", w.transactions, []consumer{batched}
	return errors.Join(b.script(b.target, "", "DROP DATABASE fresh"), b.measureCatchUp(peer))
}

func (b *bench) measureMySQLEnrich() error {
	const sums = "SELECT count(*), sum(CRC32(CONCAT_WS(',', o.id, amount, placed, %s))) FROM orders o %s"
	return b.catchUpFromMySQL(workload{
		name: "mysql-enrich", transactions: 50_000, tables: "orders", maps: strings.ReplaceAll(enrich.maps, "public.", ""), target: enrich.target,
		schema: "CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL); INSERT INTO customers SELECT n, CONCAT('customer ', MD5(n)) FROM " + numbers(100_000) +
			"; CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int NOT NULL, amount decimal(12, 2), placed datetime(6))",
		transaction: "INSERT INTO orders SELECT i * 4 + g, 1 + FLOOR(RAND() * 100000), RAND() * 1000, NOW(6) FROM (SELECT 0 AS g UNION SELECT 1 UNION SELECT 2 UNION SELECT 3) four",
		checks:      [][2]string{{fmt.Sprintf(sums, "name", "JOIN customers c ON c.id = customer_id"), fmt.Sprintf(sums, "customer_name", "")}},
		consumers:   []consumer{batched, plain},
	})
}

func (b *bench) measureMySQLMemory() error {
	const sums = "SELECT count(*), sum(CRC32(CONCAT_WS(',', id, account, amount, happened, note))) FROM events"
	once := *b
	once.rounds, once.scale = 1, 1
	return once.catchUpFromMySQL(workload{
		name: "mysql-memory", transactions: 1, tables: "events", maps: "MAP *, TARGET *;", schema: strings.Replace(eventsSchema, "timestamptz", "datetime(6)", 1),
		transaction: "INSERT INTO events SELECT n, n, RAND() * 1000, NOW(6), MD5(n) FROM " + numbers(int(5_000_000*b.scale)),
		checks:      [][2]string{{sums, sums}}, consumers: []consumer{batched},
	})
}

var mySQLSettings = []string{"innodb-buffer-pool-size=2G", "innodb-redo-log-capacity=4G", "cte-max-recursion-depth=10000", "performance-schema=OFF"}

// mySQLBench is a backlog on one MySQL server, and another to drain it into.
type mySQLBench struct {
	*bench
	from, to *localdb.Server
	// start and end are the backlog's file and offset.
	start, end []string
}

func (b *bench) catchUpFromMySQL(w workload) (err error) {
	m := &mySQLBench{bench: b}
	if m.from, err = localdb.Start(b.ctx, localdb.MySQL, append(mySQLSettings, "sync-binlog=0", "innodb-flush-log-at-trx-commit=0")...); err != nil {
		return err
	}
	defer m.from.Remove()
	if m.to, err = localdb.Start(b.ctx, localdb.MySQL, append(mySQLSettings, "skip-log-bin", "skip-replica-start", "relay-log=relay")...); err != nil {
		return err
	}
	defer m.to.Remove()
	filler := fmt.Sprintf("CREATE PROCEDURE fill() BEGIN DECLARE i int DEFAULT 0; WHILE i < %d DO SET i = i + 1; START TRANSACTION; %s; COMMIT; END WHILE; END",
		int(float64(w.transactions)*b.scale), w.transaction)
	if err := errors.Join(b.script(m.from, "", "CREATE DATABASE work"), b.script(m.from, "work", w.schema, filler, "FLUSH BINARY LOGS")); err != nil {
		return err
	}
	turns, err := m.prepareTurns(w)
	for _, t := range turns {
		defer t.remove()
	}
	if err == nil {
		m.start, err = m.position()
	}
	if err == nil {
		err = b.script(m.from, "work", "CALL fill()")
	}
	if err == nil {
		m.end, err = m.position()
	}
	for i := 0; i < len(turns) && err == nil; i++ {
		err = m.runTurn(w, turns[i])
	}
	if err == nil {
		b.printTurns(w, turns)
	}
	return err
}

func (m *mySQLBench) position() ([]string, error) {
	status, err := m.from.SQL(m.ctx, "", "SHOW BINARY LOG STATUS")
	return strings.Split(status, "|"), err
}

func (m *mySQLBench) targetOf(c consumer) *localdb.Server {
	if c == toPostgres {
		return m.target
	}
	return m.to
}

func (m *mySQLBench) prepareTurns(w workload) (turns []*turn, err error) {
	if slices.Contains(w.consumers, toPostgres) && m.wants(toPostgres) {
		err = errors.Join(m.script(m.target, "", "CREATE DATABASE fresh"), m.script(m.target, "fresh", tpcbSchema, "VACUUM (FREEZE, ANALYZE)"))
	}
	for round := range m.rounds {
		for _, c := range w.consumers {
			if !m.wants(c) || err != nil {
				continue
			}
			next := &turn{consumer: c, name: fmt.Sprintf("%s_%d", strings.ToLower(string(c)), round)}
			if turns = append(turns, next); slices.Contains(replicas, c) {
				continue
			}
			if next.pipeline, err = m.newPipelineOn(m.from, m.targetOf(c), next.name, w.tables, map[consumer]string{plain: "NOBATCHSQL\n"}[c]+w.maps, 0); err == nil {
				_, err = next.pipeline.run("extract", "--drain", "dirprm/e.prm")
			}
		}
	}
	return turns, err
}

func (m *mySQLBench) runTurn(w workload, t *turn) (err error) {
	to := m.targetOf(t.consumer)
	if t.consumer == toPostgres {
		err = m.script(to, "", "CREATE DATABASE "+t.name+" TEMPLATE fresh", "CHECKPOINT")
	} else {
		err = errors.Join(m.script(to, "", "CREATE DATABASE "+t.name), m.script(to, t.name, w.schema, w.target), m.settle())
	}
	if err == nil && t.pipeline != nil {
		t.usage, err = t.pipeline.run("run", "--drain", "dirprm")
	} else if err == nil {
		t.elapsed, err = m.replicate(t)
	}
	if err == nil {
		err = m.agree(w.checks, m.from, to, t.name)
	}
	return errors.Join(err, m.script(to, "", "DROP DATABASE "+t.name))
}

// settle waits until the target has written out what setting it up has changed.
func (m *mySQLBench) settle() error {
	err := m.script(m.to, "", "SET GLOBAL innodb_max_dirty_pages_pct_lwm = 0, GLOBAL innodb_max_dirty_pages_pct = 0")
	for dirty := ""; err == nil && !strings.HasSuffix(dirty, "|0"); time.Sleep(100 * time.Millisecond) {
		dirty, err = m.to.SQL(m.ctx, "", "SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_pages_dirty'")
	}
	return errors.Join(err, m.script(m.to, "", "SET GLOBAL innodb_max_dirty_pages_pct = DEFAULT, GLOBAL innodb_max_dirty_pages_pct_lwm = DEFAULT"))
}

// replicate times a replica that syncs nothing and keeps no commit order.
func (m *mySQLBench) replicate(t *turn) (time.Duration, error) {
	err := m.script(m.to, "", fmt.Sprintf(`SET GLOBAL replica_parallel_workers = %s, GLOBAL replica_preserve_commit_order = OFF, GLOBAL innodb_flush_log_at_trx_commit = 0,
			GLOBAL sync_relay_log = 0, GLOBAL replica_checkpoint_period = 50;
		CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'admin', SOURCE_PASSWORD = '%s', GET_SOURCE_PUBLIC_KEY = 1,
			SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %s;
		CHANGE REPLICATION FILTER REPLICATE_REWRITE_DB = ((work, %s))`, t.consumer[len(native)+1:], m.from.Port, m.from.Password, m.start[0], m.start[1], t.name))
	began := time.Now()
	err = errors.Join(err, m.script(m.to, "", fmt.Sprintf("START REPLICA; DO SOURCE_POS_WAIT('%s', %s, 600)", m.end[0], m.end[1])))
	return time.Since(began), errors.Join(err, m.script(m.to, "", "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL innodb_flush_log_at_trx_commit = 1"))
}
