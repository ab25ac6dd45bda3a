package mysql

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	driver "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/trailhook/trailhook/internal/db"
)

// gtid names a transaction: by source, tag and number on MySQL, and by domain, server and number on MariaDB.
type gtid struct {
	source         uuid.UUID
	tag            driver.Tag
	domain, server uint32
	number         uint64
}

func parseGTIDs(mariaDB bool, text string) (driver.GTIDSet, error) {
	if mariaDB {
		return driver.ParseMariadbGTIDSet(text)
	}
	return driver.ParseMysqlGTIDSet(text)
}

// gtidRun spares the set's arithmetic while each transaction follows the one before it.
type gtidRun struct {
	mariaDB bool
	last    gtid
	// prefix is the set's text without the number of last.
	prefix  string
	scratch []byte
	store   db.RowStore
}

// add returns the text of a set with one more transaction. That set must be the one that it returned last, if any.
func (r *gtidRun) add(set string, next gtid) (string, error) {
	expected := r.last
	if expected.number++; next != expected || r.prefix == "" {
		if err := r.begin(set, next); err != nil {
			return "", err
		}
	}
	r.last, r.scratch = next, strconv.AppendUint(append(r.scratch[:0], r.prefix...), next.number, 10)
	return r.store.Keep(r.scratch), nil
}

func (r *gtidRun) begin(text string, next gtid) error {
	set, err := parseGTIDs(r.mariaDB, text)
	if err != nil {
		return err
	}
	own := ""
	if domains, ok := set.(*driver.MariadbGTIDSet); ok {
		delete(domains.Sets, next.domain)
		own = fmt.Sprintf("%d-%d-", next.domain, next.server)
	} else if own = next.source.String() + ":"; next.tag.String() != "" {
		own += fmt.Sprintf("%s:%d-", next.tag, next.number)
	} else if text = set.String(); regexp.MustCompile(own + `([\d:-]+:)?\d+-` + strconv.FormatUint(next.number-1, 10) + "$").MatchString(text) {
		r.prefix = strings.TrimRight(text, "0123456789")
		return nil
	} else {
		own += fmt.Sprintf("%d-", next.number)
	}
	r.prefix = strings.TrimPrefix(set.String()+","+own, ",")
	return nil
}
