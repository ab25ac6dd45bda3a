package main

import "time"

// workload is a backlog, and the consumers that take turns at draining it.
type workload struct {
	name string
	// schema is on both sides with the same rows, and target is added on the target.
	schema, target string
	// transaction is the PL/pgSQL of transaction number i.
	transaction  string
	transactions int
	// tables are published. maps is the Replicat's statements, and trigger what gives a subscription the same effect.
	tables, maps, trigger string
	// checks are pairs of queries, for the source and the target, whose rows must be the same.
	checks [][2]string
	// consumers begins with the one that the others are compared with.
	consumers []consumer
	// roundTrip is added between Trailhook and the target, or between a subscriber and the source.
	roundTrip time.Duration
}

type consumer string

const (
	batched consumer = "trailhook"
	native  consumer = "native"
	plain   consumer = "NOBATCHSQL"
	// mirror is Trailhook with mirrorMaps, into a target without the workload's additions.
	mirror consumer = "mirror"
	// watched is Trailhook with its metrics and console in use, and encrypted with ENCRYPTTRAIL.
	watched   consumer = "watched"
	encrypted consumer = "encrypted"
	// remote has its trail on a NATS server, and farAway on one that is 50 ms from both groups.
	remote     consumer = "remote"
	farAway    consumer = "remote50ms"
	eightLanes consumer = "lanes8"
)

const mirrorMaps = "MAP public.*, TARGET public.*, COLMAP (USEDEFAULTS);"

func same(tables ...string) (checks [][2]string) {
	for _, table := range tables {
		checks = append(checks, [2]string{"TABLE " + table, "TABLE " + table})
	}
	return checks
}

const (
	ordersSchema = `CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
		INSERT INTO customers SELECT g, 'customer ' || md5(g::text) FROM generate_series(1, 100000) g;
		CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int NOT NULL, amount numeric(12, 2), placed timestamptz)`
	ordersTransaction = `INSERT INTO orders SELECT i * 4 + g, 1 + floor(random() * 100000), random() * 1000, clock_timestamp() FROM generate_series(0, 3) g`
	auditTarget       = `CREATE TABLE audit (order_id bigint, amount numeric);
		CREATE PROCEDURE record(order_id bigint, amount numeric) LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (order_id, amount); END $$;
		CREATE PROCEDURE record_most(order_id bigint, amount numeric) LANGUAGE plpgsql AS $$
			BEGIN INSERT INTO audit VALUES (order_id, amount); IF order_id % 1000 = 0 THEN RAISE 'refused'; END IF; END $$`
)

var (
	enrich = workload{
		name: "enrich", schema: ordersSchema, target: "ALTER TABLE orders ADD customer_name text",
		transaction: ordersTransaction, transactions: 100_000, tables: "orders",
		maps: `MAP public.orders, TARGET public.orders,
			SQLEXEC (ID cust, QUERY 'SELECT name FROM customers WHERE id = :id', PARAMS (id = customer_id)),
			COLMAP (USEDEFAULTS, customer_name = cust.name);`,
		trigger: `CREATE FUNCTION enrich() RETURNS trigger LANGUAGE plpgsql AS $$
				BEGIN SELECT name INTO NEW.customer_name FROM public.customers WHERE id = NEW.customer_id; RETURN NEW; END $$;
			CREATE TRIGGER enrich BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION enrich();
			ALTER TABLE orders ENABLE REPLICA TRIGGER enrich`,
		checks:    [][2]string{{"SELECT o.*, name FROM orders o JOIN customers c ON c.id = customer_id", "TABLE orders"}},
		consumers: []consumer{batched, native, plain, mirror},
	}
	procedure = workload{
		name: "procedure", schema: ordersSchema, target: auditTarget, transaction: ordersTransaction, transactions: 25_000, tables: "orders",
		maps:      "MAP public.orders, TARGET public.orders, SQLEXEC (SPNAME record, PARAMS (order_id = id, amount = amount), ON INSERT);",
		checks:    append(same("orders"), [2]string{"SELECT id, amount FROM orders", "TABLE audit"}),
		consumers: []consumer{batched, plain},
	}
)

func failing(w workload) workload {
	w.name += "-failing"
	w.maps = "MAP public.orders, TARGET public.orders, SQLEXEC (SPNAME record_most, PARAMS (order_id = id, amount = amount), ON INSERT, ERROR IGNORE);"
	w.checks = append(same("orders"), [2]string{"SELECT id, amount FROM orders WHERE id % 1000 <> 0", "TABLE audit"})
	return w
}

// distant has fewer rows, since NOBATCHSQL takes two round trips for each.
func distant(w workload) workload {
	w.name, w.roundTrip, w.transactions, w.consumers = w.name+"-5ms", 5*time.Millisecond, 1000, []consumer{batched, plain}
	return w
}

const tpcbSchema = `CREATE TABLE branches (bid int PRIMARY KEY, bbalance int, filler char(88));
	CREATE TABLE tellers (tid int PRIMARY KEY, bid int, tbalance int, filler char(84));
	CREATE TABLE accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84));
	CREATE TABLE history (tid int, bid int, aid int, delta int, mtime timestamp, filler char(22));
	ALTER TABLE history REPLICA IDENTITY FULL;
	INSERT INTO branches SELECT g, 0 FROM generate_series(1, 10) g;
	INSERT INTO tellers SELECT g, (g - 1) / 10 + 1, 0 FROM generate_series(1, 100) g;
	INSERT INTO accounts SELECT g, (g - 1) / 100000 + 1, 0, '' FROM generate_series(1, 1000000) g`

const eventsSchema = "CREATE TABLE events (id bigint PRIMARY KEY, account int NOT NULL, amount numeric(12, 2), happened timestamptz, note text)"

var tpcb = workload{
	name: "tpcb", schema: tpcbSchema, transactions: 200_000, tables: "branches, tellers, accounts, history", maps: mirrorMaps,
	transaction: `DECLARE a int := 1 + floor(random() * 1000000); b int := 1 + floor(random() * 10); t int := 1 + floor(random() * 100);
			d int := floor(random() * 10001) - 5000; BEGIN
			UPDATE accounts SET abalance = abalance + d WHERE aid = a; UPDATE tellers SET tbalance = tbalance + d WHERE tid = t;
			UPDATE branches SET bbalance = bbalance + d WHERE bid = b; INSERT INTO history VALUES (t, b, a, d, localtimestamp); END`,
	checks: same("branches", "tellers", "accounts", "history"), consumers: []consumer{batched, native},
}

var workloads = []workload{
	tpcb,
	{
		name: "oltp", transactions: 100_000, tables: "sbtest", maps: mirrorMaps,
		schema: `CREATE TABLE sbtest (id int PRIMARY KEY, k int NOT NULL, c char(120) NOT NULL, pad char(60) NOT NULL);
			INSERT INTO sbtest SELECT g, 1 + abs(hashint4(g) % 1000000), left(repeat(md5(g::text), 4), 119), left(repeat(md5(g::text), 2), 59) FROM generate_series(1, 1000000) g;
			CREATE INDEX ON sbtest (k)`,
		transaction: `DECLARE a int := 1 + floor(random() * 1000000); b int := 1 + floor(random() * 1000000); d int := 1 + floor(random() * 1000000);
			words text := repeat(md5(random()::text), 4); BEGIN
			UPDATE sbtest SET k = k + 1 WHERE id = a; UPDATE sbtest SET c = left(words, 119) WHERE id = b; DELETE FROM sbtest WHERE id = d;
			INSERT INTO sbtest VALUES (d, 1 + floor(random() * 1000000), right(words, 119), left(words, 59)); END`,
		checks: same("sbtest"), consumers: []consumer{batched, native},
	},
	appending, enrich, procedure, failing(procedure), distant(enrich), distant(procedure), withFunctions(appending), discarding(appending), overheads(appending),
	remoteTrail(appending), slowHook,
}

func overheads(w workload) workload {
	w.name, w.consumers = "overheads", []consumer{batched, watched, encrypted}
	return w
}

var appending = workload{
	name: "append", schema: eventsSchema, transactions: 10_000, tables: "events", maps: mirrorMaps,
	transaction: `INSERT INTO events SELECT i * 100 + g, floor(random() * 100000), random() * 1000, clock_timestamp(), md5(random()::text) FROM generate_series(0, 99) g`,
	checks:      same("events"), consumers: []consumer{batched, native},
}

func withFunctions(w workload) workload {
	w.name, w.consumers = "functions", []consumer{batched, mirror}
	w.maps = `MAP public.events, TARGET public.events, FILTER (ON INSERT, account >= 0 AND amount < 2000), COLMAP (USEDEFAULTS,
		note = @STRCAT (@STRUP (@STREXT (note, 1, 8)), @STRSUB (@STRTRIM (note), 'a', '-')),
		account = @IF (@COLTEST (account, NULL), 0, @COMPUTE (account + @STRLEN (note))),
		amount = @COALESCE (amount, 0));`
	w.checks = [][2]string{{"SELECT id, account + length(note), amount, happened, upper(left(note, 8)) || replace(note, 'a', '-') FROM events", "TABLE events"}}
	return w
}

func discarding(w workload) workload {
	w.name, w.consumers = "discards", []consumer{batched, mirror}
	w.target, w.maps = "ALTER TABLE events ADD CHECK (id % 1000 <> 0)", "REPERROR (DEFAULT, DISCARD)\n"+mirrorMaps
	w.checks = [][2]string{{"SELECT * FROM events WHERE id % 1000 <> 0", "TABLE events"}}
	return w
}
