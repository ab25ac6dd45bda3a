package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

const (
	accounts = 8
	// refused is the modulus of the notes that the target refuses.
	refused = 7
)

// moneySchema is shared by all workers. Each transaction moves money from an account to its row of the journal, so the sum stays zero.
const moneySchema = `CREATE TABLE accounts (id int PRIMARY KEY, balance bigint); CREATE TABLE journal (id int PRIMARY KEY, amount int);
	CREATE TABLE echoes (id int PRIMARY KEY)`

var echoTriggers = map[localdb.Kind]string{
	localdb.Postgres: `CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO echoes VALUES (NEW.id); RETURN NULL; END';
		CREATE TRIGGER echo AFTER INSERT ON journal FOR EACH ROW EXECUTE FUNCTION echo()`,
	localdb.MySQL:   "CREATE TRIGGER echo AFTER INSERT ON journal FOR EACH ROW INSERT INTO echoes VALUES (NEW.id)",
	localdb.MariaDB: "CREATE TRIGGER echo AFTER INSERT ON journal FOR EACH ROW INSERT INTO echoes VALUES (NEW.id)",
}

// sourceTxn is one that has been tried.
type sourceTxn struct {
	id, account, amount int
	operations          []operation
}

// worker writes to tables of its own, and to the shared ones.
type worker struct {
	number int
	random *rand.Rand
	tables []*drawnTable
	tried  []sourceTxn
	conn   localdb.Conn
}

func (s *ordeal) drawWorkers() {
	for number := range 3 {
		w := &worker{number: number, random: rand.New(rand.NewPCG(s.seed, uint64(number+1)))}
		for table := range 2 {
			t := drawTable(w.random, fmt.Sprintf("w%d_%d", number, table))
			if s.source.is(localdb.SQLServer) || s.target.is(localdb.SQLServer) { // It can't switch cascades off, and the stand-in can't follow every kind of key.
				t.child, t.style = "", min(t.style, textKey)
			}
			w.tables = append(w.tables, t)
		}
		s.workers = append(s.workers, w)
	}
}

func (s *ordeal) createSchemas() {
	for _, d := range []*database{s.source, s.target} {
		if d.portable = true; d.is(localdb.Postgres) {
			d.sql("CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
		}
		d.sql(moneySchema, "CREATE TABLE notes (id int PRIMARY KEY"+map[bool]string{true: fmt.Sprintf(", CHECK (id %% %d <> 0)", refused)}[d == s.target]+")")
		if trigger := echoTriggers[d.server.Kind]; d == s.source && trigger != "" || d.is(localdb.Postgres) {
			d.sql(trigger)
		}
		for _, w := range s.workers {
			for _, t := range w.tables {
				d.sql(t.ddl(d))
			}
		}
	}
	s.source.sql("INSERT INTO accounts SELECT n, 0 FROM " + series(accounts))
	s.target.sql("CREATE TABLE calls (id int); CREATE TABLE elevens (id int PRIMARY KEY, eleven int)", "INSERT INTO elevens SELECT n - 1, (n - 1) * 11 FROM "+series(5))
}

// drawFiles writes files that mean the same however their options fall.
func (s *ordeal) drawFiles() {
	pick := func(choices ...string) string { return choices[s.random.IntN(len(choices))] }
	ddl := map[bool]string{true: "DDL INCLUDE MAPPED\n"}[s.altersTables()]
	s.write("dirprm/mgr.prm", "PURGEOLDEXTRACTS dirdat/*, USECHECKPOINTS\n")
	written, read, independent := "EXTTRAIL dirdat/aa, MEGABYTES 1", fmt.Sprintf("EXTTRAIL '%s/dirdat/aa'", s.home), ""
	switch s.series() {
	case remoteSeeds:
		written, read = s.far.parameters(), s.far.parameters()
	case laneSeeds:
		read, independent = read+"\nAPPLY_PARALLELISM 4", ", INDEPENDENT"
	}
	s.write("dirprm/ext.prm", fmt.Sprintf("EXTRACT ext\nSOURCEDB '%s'\n%s%s\nINITIALLOAD\n%sTABLE %s.*;\n",
		s.toSource.URL(s.source.name), pick("", "ENCRYPTTRAIL\n"), written, ddl, s.source.schema()))
	maps := ""
	for _, w := range s.workers {
		for _, t := range w.tables {
			clauses := ""
			if t.enrich {
				clauses = ", SQLEXEC (ID look, QUERY 'SELECT eleven FROM elevens WHERE id = :id', PARAMS (id = n \\ 5)), COLMAP (USEDEFAULTS, looked = look.eleven)"
			}
			if maps += fmt.Sprintf("MAP %s, TARGET %[1]s, EXISTINGROWS REPLACE%s;\n", t.name, clauses); t.child != "" {
				maps += fmt.Sprintf("MAP %s, TARGET %[1]s, EXISTINGROWS REPLACE;\n", t.child)
			}
		}
	}
	s.write("dirprm/rep.prm", fmt.Sprintf(`REPLICAT rep
TARGETDB '%s'
%s
DISCARDFILE dirrpt/rep.dsc, MAXBYTES 20000
%s%s
MAP accounts, TARGET accounts, EXISTINGROWS REPLACE;
MAP echoes, TARGET echoes, EXISTINGROWS REPLACE;
MAP journal, TARGET journal, EXISTINGROWS REPLACE, SQLEXEC (ID once, QUERY 'INSERT INTO calls VALUES (:id)', PARAMS (id = id), ON INSERT%s);
MAP notes, TARGET notes, EXISTINGROWS REPLACE, REPERROR (23514, DISCARD);
%s`, s.toTarget.URL(s.target.name), read, ddl, pick("", "", "", "NOBATCHSQL", "GROUPTRANSOPS 20"), independent, maps))
}

// altersTables leaves out a SQL Server source, whose new columns need a capture job.
func (s *ordeal) altersTables() bool { return !s.source.is(localdb.SQLServer) }

func (w *worker) run(ctx context.Context, s *ordeal) {
	for ctx.Err() == nil {
		s.resting.RLock()
		err := w.step(s)
		if s.resting.RUnlock(); err != nil {
			w.disconnect()
			s.workerError.Store(&err)
			time.Sleep(30 * time.Millisecond)
		}
		time.Sleep(time.Duration(w.random.IntN(70)) * time.Millisecond)
	}
	w.disconnect()
}

func (w *worker) disconnect() {
	if w.conn != nil {
		w.conn.Close()
		w.conn = nil
	}
}

// connect also brings back the columns that a restore has taken away, or a crash has kept from being added.
func (w *worker) connect(s *ordeal) error {
	if w.conn != nil {
		return nil
	}
	conn, err := s.primary.Load().Connect(background, s.source.name)
	if err != nil {
		return err
	}
	w.conn = conn
	for _, t := range w.tables {
		err = cmp.Or(err, t.addColumns(conn))
	}
	return err
}

func (t *drawnTable) addColumns(conn localdb.Conn) (err error) {
	for column := 1; column <= t.added && err == nil; column++ {
		if _, lacks := conn.Rows(background, fmt.Sprintf("SELECT added%d FROM %s WHERE 1 = 0", column, t.name)); lacks != nil {
			_, err = conn.Rows(background, fmt.Sprintf("ALTER TABLE %s ADD added%d int", t.name, column))
		}
	}
	return err
}

func (w *worker) step(s *ordeal) error {
	if t := w.tables[w.random.IntN(len(w.tables))]; w.random.IntN(150) == 0 && t.added < 8 && s.altersTables() {
		t.added++
		w.disconnect()
	}
	if err := w.connect(s); err != nil {
		return err
	}
	txn := sourceTxn{id: len(w.tried)*10 + w.number, account: 1 + w.random.IntN(accounts), amount: w.random.IntN(1000)}
	sql := []string{map[bool]string{false: "BEGIN", true: "BEGIN TRANSACTION"}[s.source.is(localdb.SQLServer)]}
	for i := range w.random.IntN(5) {
		txn.operations = append(txn.operations, drawOperation(w.random, w.tables[w.random.IntN(len(w.tables))], 100+txn.id*10+i))
		sql = append(sql, txn.operations[i].sql(s.source))
	}
	w.tried = append(w.tried, txn)
	sql = append(sql, fmt.Sprintf("INSERT INTO journal VALUES (%d, %d); INSERT INTO notes VALUES (%[1]d); UPDATE accounts SET balance = balance - %[2]d WHERE id = %[3]d", txn.id, txn.amount, txn.account))
	if s.source.is(localdb.SQLServer) {
		sql = append([]string{"SET XACT_ABORT ON"}, append(sql, fmt.Sprintf("INSERT INTO echoes VALUES (%d)", txn.id))...)
	}
	_, err := w.conn.Rows(background, strings.Join(append(sql, map[bool]string{false: "COMMIT", true: "ROLLBACK"}[w.random.IntN(30) == 0]), "; "))
	return err
}

// expected replays the committed transactions, and returns each query's rows and the keys of the discards.
func (s *ordeal) expected() (rows map[string][]string, discards []string) {
	committed := map[string]bool{}
	for id := range strings.SplitSeq(s.source.sql("SELECT id FROM journal"), "\n") {
		committed[id] = true
	}
	rows = map[string][]string{}
	add := func(query string, values ...int) {
		rows[query] = append(rows[query], strings.Trim(strings.ReplaceAll(fmt.Sprint(values), " ", "|"), "[]"))
	}
	balances := make([]int, accounts+1)
	for _, w := range s.workers {
		models := map[*drawnTable]*modelTable{}
		for _, t := range w.tables {
			models[t] = &modelTable{rows: map[int]*modelRow{}, children: map[int]int{}}
		}
		for _, txn := range slices.DeleteFunc(slices.Clone(w.tried), func(txn sourceTxn) bool { return !committed[fmt.Sprint(txn.id)] }) {
			for _, o := range txn.operations {
				models[o.table].apply(o)
			}
			balances[txn.account] -= txn.amount
			add("SELECT id, amount FROM journal", txn.id, txn.amount)
			add("SELECT id FROM echoes", txn.id)
			if add("SELECT id FROM calls", txn.id); txn.id%refused == 0 {
				discards = append(discards, fmt.Sprintf("id=%d", txn.id))
			} else {
				add("SELECT id FROM notes", txn.id)
			}
		}
		for t, model := range models {
			model.expect(t, rows)
		}
	}
	for id := 1; id <= accounts; id++ {
		add("SELECT id, balance FROM accounts", id, balances[id])
	}
	return rows, discards
}

// watch reads the target all the time, and expects whole transactions whenever no load is under way.
func (s *ordeal) watch(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(30 * time.Millisecond) {
		if conn, err := s.target.server.Connect(ctx, s.target.name); err == nil {
			for s.look(ctx, conn) == nil && ctx.Err() == nil {
				time.Sleep(35 * time.Millisecond)
			}
			conn.Close()
		}
	}
}

func (s *ordeal) look(ctx context.Context, conn localdb.Conn) error {
	era := s.era.Load()
	row, err := conn.Rows(ctx, `SELECT (SELECT coalesce(sum(balance), 0) FROM accounts) + coalesce(sum(amount), 0), count(*) - (SELECT count(*) FROM calls), count(*) FROM journal`)
	if err != nil {
		return err
	}
	if last := s.seen.Swap(&row); last == nil || *last != row {
		s.progress.Add(1)
	}
	if era%2 == 1 && era == s.era.Load() && !strings.HasPrefix(row, "0|0|") {
		s.torn.Store(&row)
	}
	return nil
}
