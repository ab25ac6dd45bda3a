package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// mirrored completes a workload that is copied as it is, beside a native subscription.
func mirrored(w workload) workload {
	w.maps, w.checks, w.consumers = cmp.Or(w.maps, mirrorMaps), same(strings.Split(w.tables, ", ")...), []consumer{batched, native}
	return w
}

// numbered joins a format's texts for the numbers from 1.
func numbered(count int, format, separator string) string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(texts, separator)
}

const filledEvents = eventsSchema + `; INSERT INTO events SELECT g, g % 100000, g % 1000, timestamptz '2030-01-01' + g * interval '1 s', md5(g::text) FROM generate_series(1, 1000000) g`

// shapes are the kinds of table and transaction that the main workloads lack.
var shapes = []workload{
	mirrored(workload{
		name: "wide-rows", tables: "wide", transactions: 10_000,
		schema: "CREATE TABLE wide (id int PRIMARY KEY, " + numbered(50, "n%d int, t%[1]d varchar(20)", ", ") + ")",
		transaction: "INSERT INTO wide SELECT i * 10 + g, " + numbered(50, "i + %d, 'text ' || i %% 9%[1]d", ", ") + ` FROM generate_series(0, 9) g;
			DECLARE k int := 10 + floor(random() * i * 10); BEGIN UPDATE wide SET n7 = n7 + 1 WHERE id IN (k, k + 1); END`,
	}),
	mirrored(workload{
		name: "json", tables: "documents", transactions: 20_000, schema: "CREATE TABLE documents (id int PRIMARY KEY, body jsonb)",
		transaction: `INSERT INTO documents SELECT i * 4 + g, jsonb_build_object('owner', md5(random()::text), 'state', 'new',
				'items', (SELECT jsonb_agg(jsonb_build_object('sku', left(md5((i + n)::text), 12), 'count', n, 'price', i % 997 / 10.0)) FROM generate_series(1, 8) n)) FROM generate_series(0, 3) g;
			DECLARE k int := 4 + floor(random() * i * 4); BEGIN UPDATE documents SET body = jsonb_set(body, '{state}', to_jsonb(i)) WHERE id = k; END`,
	}),
	mirrored(workload{
		name: "uuid-keys", tables: "sessions", transactions: 100_000, schema: "CREATE TABLE sessions (id uuid PRIMARY KEY, seen timestamptz, hits int)",
		transaction: `INSERT INTO sessions SELECT md5((i * 3 + g)::text)::uuid, clock_timestamp(), 0 FROM generate_series(0, 2) g;
			DECLARE k uuid := md5((3 + floor(random() * i * 3))::text); BEGIN UPDATE sessions SET hits = hits + 1, seen = clock_timestamp() WHERE id = k; END`,
	}),
	mirrored(workload{
		name: "text-keys", tables: "stock", transactions: 100_000,
		schema: `CREATE TABLE stock (depot text, sku text, count int, PRIMARY KEY (depot, sku));
			INSERT INTO stock SELECT 'depot-' || g % 50, 'SKU-' || md5(g::text), 0 FROM generate_series(1, 500000) g`,
		transaction: `FOR j IN 1..3 LOOP DECLARE k int := 1 + floor(random() * 500000); BEGIN
				UPDATE stock SET count = count + 1 WHERE depot = 'depot-' || k % 50 AND sku = 'SKU-' || md5(k::text); END; END LOOP;
			INSERT INTO stock VALUES ('depot-' || i % 50, 'NEW-' || md5(i::text), 1)`,
	}),
	mirrored(workload{
		name: "foreign-keys", tables: "orders, lines", transactions: 80_000,
		schema: `CREATE TABLE orders (id int PRIMARY KEY, total numeric(12, 2), placed timestamptz);
			CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE, number int, price numeric(12, 2), PRIMARY KEY (order_id, number))`,
		transaction: `INSERT INTO orders VALUES (i, 0, clock_timestamp()); INSERT INTO lines SELECT i, g, random() * 100 FROM generate_series(1, 4) g;
			UPDATE orders SET total = i % 400 WHERE id = i; IF i % 10 = 0 THEN DELETE FROM orders WHERE id = i / 2; END IF`,
	}),
	mirrored(workload{
		name: "unique-keys", tables: "users", transactions: 100_000,
		schema: "CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE, handle text UNIQUE, logins int)",
		transaction: `INSERT INTO users VALUES (i, md5(i::text) || '@example.com', 'user' || i, 0);
			DECLARE a int := 1 + floor(random() * i); b int := 1 + floor(random() * i); BEGIN UPDATE users SET logins = logins + 1 WHERE id = a;
				IF i % 5 = 0 THEN UPDATE users SET email = i || '@example.org' WHERE id = b; END IF; END`,
	}),
	mirrored(workload{
		name: "500-tables", tables: numbered(500, "t%d", ", "), transactions: 500,
		schema: numbered(500, "CREATE TABLE t%d (id int PRIMARY KEY, v text)", "; "), transaction: "EXECUTE format('INSERT INTO t%s VALUES (1, ''one'')', i)",
	}),
	mirrored(workload{
		name: "one-row", tables: "events", transactions: 400_000, schema: eventsSchema,
		transaction: "INSERT INTO events VALUES (i, floor(random() * 100000), random() * 1000, clock_timestamp(), md5(i::text))",
	}),
	mirrored(workload{name: "mass-delete", tables: "events", transactions: 4, schema: filledEvents, transaction: "DELETE FROM events WHERE account % 5 = i"}),
	mirrored(workload{name: "mass-update", tables: "events", transactions: 2, schema: filledEvents, transaction: "UPDATE events SET amount = amount + 1 WHERE account % 4 = i"}),
	mirrored(workload{
		name: "keyless", tables: "readings", transactions: 5000,
		schema: `CREATE TABLE readings (sensor int, level int, note text); ALTER TABLE readings REPLICA IDENTITY FULL;
			INSERT INTO readings SELECT g, 0, md5(g::text) FROM generate_series(1, 10000) g`,
		transaction: `DECLARE k int := 1 + floor(random() * 10000); BEGIN UPDATE readings SET level = level + 1 WHERE sensor = k;
			INSERT INTO readings VALUES (10000 + i, 0, 'new'); IF i % 2 = 0 THEN DELETE FROM readings WHERE sensor = i; END IF; END`,
	}),
	mirrored(workload{
		name: "large-values", tables: "files", transactions: 4000, schema: "CREATE TABLE files (id int PRIMARY KEY, content bytea)",
		transaction: "INSERT INTO files SELECT i, string_agg(sha512(int8send(i * 1000::int8 + g)), '') FROM generate_series(1, 800) g",
	}),
	mirrored(workload{
		name: "partitions", tables: "visits", transactions: 50_000,
		schema: "CREATE TABLE visits (id int PRIMARY KEY, page text, seconds int) PARTITION BY HASH (id); " +
			numbered(15, "CREATE TABLE visits%d PARTITION OF visits FOR VALUES WITH (MODULUS 16, REMAINDER %[1]d)", "; ") +
			"; CREATE TABLE visits0 PARTITION OF visits FOR VALUES WITH (MODULUS 16, REMAINDER 0)",
		transaction: "INSERT INTO visits SELECT i * 8 + g, '/page/' || i % 1000, 0 FROM generate_series(0, 7) g; UPDATE visits SET seconds = 5 WHERE id = i * 4",
	}),
	farTarget(tpcb),
}

// farTarget puts the target 20 ms from the source and from Trailhook.
func farTarget(w workload) workload {
	w.name, w.roundTrip = "distant-target", 20*time.Millisecond
	return w
}
