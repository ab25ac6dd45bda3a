package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/trailhook/trailhook/internal/localdb"
)

const (
	tsqlOrders = `CREATE TABLE customers (id int PRIMARY KEY, name nvarchar(60) NOT NULL);
		CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int NOT NULL, amount decimal(12, 2), placed datetimeoffset(6), customer_name nvarchar(60))`
	orderSums = "SELECT count(*), CAST(sum(customer_id * amount) * 100 AS bigint) FROM orders"
)

func (b *bench) measureSQLServer() error {
	return b.catchUpIntoSQLServer(workload{
		name: "sqlserver", transactions: 10_000, maps: "MAP public.*, TARGET dbo.*;", checks: [][2]string{{orderSums, orderSums}},
		transaction: ordersTransaction + "; UPDATE orders SET amount = amount + 1 WHERE id = 4 + floor(random() * i * 2)::int * 2; DELETE FROM orders WHERE id = i * 2 + 3",
	})
}

func (b *bench) measureSQLServerEnrich() error {
	return b.catchUpIntoSQLServer(workload{
		name: "sqlserver-enrich", transactions: 10_000, transaction: ordersTransaction,
		maps:   "MAP customers, TARGET customers;\n" + strings.ReplaceAll(enrich.maps, "public.", ""),
		checks: [][2]string{{orderSums, orderSums + " JOIN customers c ON c.id = customer_id AND name = customer_name"}},
	})
}

// catchUpIntoSQLServer drains a PostgreSQL source. The customers go ahead of the backlog, and are not timed.
func (b *bench) catchUpIntoSQLServer(w workload) error {
	to, err := localdb.Start(b.ctx, localdb.SQLServer)
	if errors.Is(err, localdb.ErrNotInstalled) {
		fmt.Fprintf(os.Stdout, "%-18s skipped: %v\n", w.name, err)
		return nil
	} else if err != nil {
		return err
	}
	defer to.Remove()
	w.consumers = []consumer{batched, plain}
	var turns []*turn
	for round := range b.rounds {
		for _, c := range w.consumers {
			next := &turn{consumer: c, name: fmt.Sprintf("trailhook_%d_%s_%d", os.Getpid(), strings.ToLower(string(c)), round)}
			if !b.wants(c) {
				continue
			} else if err := b.runSQLServerTurn(w, to, next); err != nil {
				return fmt.Errorf("%s: %w", next.name, err)
			}
			turns = append(turns, next)
		}
	}
	b.printTurns(w, turns)
	return nil
}

func (b *bench) runSQLServerTurn(w workload, to *localdb.Server, t *turn) (err error) {
	defer func() {
		err = errors.Join(err, b.script(to, "", "DROP DATABASE "+t.name), b.script(b.source, "", "DROP DATABASE work WITH (FORCE)"))
	}()
	defer t.remove()
	tables := strings.Split(ordersSchema, ";")
	if err := cmp.Or(b.script(b.source, "", "CREATE DATABASE work"), b.script(b.source, "work", tables[0], tables[2]), b.script(to, "", "CREATE DATABASE "+t.name), b.script(to, t.name, tsqlOrders)); err != nil {
		return err
	}
	if t.pipeline, err = b.newPipelineOn(b.source, to, t.name, "customers, orders", w.maps, 0); err != nil {
		return err
	}
	for _, work := range []string{"", tables[1], "ANALYZE"} {
		if err := b.script(b.source, "work", work); err != nil {
			return err
		} else if _, err := t.pipeline.run("run", "--drain", "dirprm"); err != nil {
			return err
		}
	}
	if err := cmp.Or(b.script(b.source, "work", b.backlog(w)), t.pipeline.writeReplicat(to.URL(t.name), map[consumer]string{plain: "NOBATCHSQL\n"}[t.consumer]+w.maps)); err != nil {
		return err
	}
	if t.usage, err = t.pipeline.run("run", "--drain", "dirprm"); err != nil {
		return err
	}
	return b.agree(w.checks, b.source, to, t.name)
}
