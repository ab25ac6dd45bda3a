package mysql

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	driver "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/trailhook/trailhook/capture"
	my "github.com/trailhook/trailhook/internal/db/mysql"
	"github.com/trailhook/trailhook/trail/change"
)

// point is a place between two transactions, from which the log can be read.
type point struct {
	// Ordinal counts the transactions before it, from the beginning of capture.
	Ordinal uint64
	// Server is a hash of the identity of the server that has File, and Created is when that file was begun.
	Server, Created uint32
	File            string
	Offset          uint32
	// ByGTID means that it can be found on another server, by GTIDs.
	ByGTID bool
	GTIDs  string
}

// A position is the ordinal of the last transaction read, and the point to read on from. That point stays behind while
// something before it is still needed: a prepared XA transaction, a definition not yet saved, or an offset of 32 bits.
// The position then also has the point reached, without which a restored server could pass for the original.

const hasGTIDs, hasReached = 1, 2

func appendPosition(out []byte, from, reached *point) []byte {
	order := binary.LittleEndian
	out = driver.AppendLengthEncodedInteger(driver.AppendLengthEncodedInteger(out, reached.Ordinal), reached.Ordinal-from.Ordinal)
	out = order.AppendUint32(order.AppendUint32(order.AppendUint32(out, from.Server), from.Created), from.Offset)
	if out = append(driver.AppendLengthEncodedInteger(out, uint64(len(from.File))), from.File...); from.Ordinal != reached.Ordinal {
		out = append(append(out, hasReached), driver.PutLengthEncodedString(appendPosition(nil, reached, reached))...)
	}
	if from.ByGTID {
		return append(append(out, hasGTIDs), from.GTIDs...)
	}
	return out
}

func parsePosition(position change.SourcePosition) (from, reached point) {
	in := my.Reader{Rest: []byte(position)}
	ordinal := in.Packed()
	from = point{Ordinal: ordinal - in.Packed(), Server: uint32(in.Uint(4)), Created: uint32(in.Uint(4)), Offset: uint32(in.Uint(4)), File: string(in.Text())}
	part := in.Uint(1)
	if part == hasReached {
		reached, _ = parsePosition(change.SourcePosition(in.Text()))
		part = in.Uint(1)
	}
	if from.ByGTID, from.GTIDs = part == hasGTIDs, string(in.Rest); reached.File == "" {
		reached = from
	}
	reached.Ordinal = ordinal
	return from, reached
}

func ordinalOf(position change.SourcePosition) uint64 {
	var start [9]byte
	return (&my.Reader{Rest: start[:copy(start[:], position)]}).Packed()
}

func (p *point) String() string {
	if p.ByGTID {
		return fmt.Sprintf("GTIDs %q", p.GTIDs)
	}
	return fmt.Sprintf("%s:%d", p.File, p.Offset)
}

func fileNumber(name string) int {
	number, _ := strconv.Atoi(name[strings.LastIndex(name, ".")+1:])
	return number
}

// compare orders two points of one server.
func (p *point) compare(other *point) int {
	if p.File != other.File {
		return cmp.Compare(fileNumber(p.File), fileNumber(other.File))
	}
	return cmp.Compare(p.Offset, other.Offset)
}

// Compare implements capture.Source.
func (s *Source) Compare(a, b change.SourcePosition) int {
	if order := cmp.Compare(ordinalOf(a), ordinalOf(b)); order != 0 || a == "" || b == "" {
		return cmp.Or(order, cmp.Compare(len(a), len(b)))
	}
	first, _ := parsePosition(a)
	second, _ := parsePosition(b)
	return cmp.Or(cmp.Compare(first.Ordinal, second.Ordinal), first.compare(&second))
}

// Covers implements capture.Source.
func (s *Source) Covers(position change.SourcePosition, txn *change.Txn) bool {
	return txn.Sequence <= ordinalOf(position)
}

// Gauge implements capture.Source. Offsets mean nothing on another server than the position's.
func (s *Source) Gauge(ctx context.Context, _ string, position change.SourcePosition) (capture.Gauge, error) {
	from, _ := parsePosition(position)
	gauge := capture.Gauge{Position: fmt.Sprintf("%s:%d", from.File, from.Offset)}
	if server, err := identify(ctx, s.Conn, s.MariaDB); err != nil || server != from.Server {
		return gauge, err
	}
	files, err := s.Rows(ctx, "SHOW BINARY LOGS")
	var held int64
	for _, file := range files {
		if size, _ := strconv.ParseInt(file[1], 10, 64); fileNumber(file[0]) >= fileNumber(from.File) {
			held += size
		}
	}
	gauge.Held, gauge.Unread = &held, max(held-int64(from.Offset), 0)
	return gauge, err
}

func identify(ctx context.Context, conn *my.Conn, mariaDB bool) (uint32, error) {
	identity, err := conn.Text(ctx, map[bool]string{false: "SELECT @@server_uuid", true: "SELECT @@server_id"}[mariaDB])
	return crc32.ChecksumIEEE([]byte(identity)), err
}

// end returns where the log ends now.
func (s *Source) end(ctx context.Context, found settings) (end point, err error) {
	if end.Server, err = identify(ctx, s.Conn, s.MariaDB); err != nil {
		return end, err
	}
	status, err := s.status(ctx)
	offset, _ := strconv.ParseUint(status[1], 10, 64)
	end.File, end.Offset, end.ByGTID = status[0], uint32(min(offset, 1<<32-1)), s.MariaDB || found["gtid_mode"] == "ON"
	if s.MariaDB && err == nil {
		end.GTIDs, err = s.Text(ctx, "SELECT @@gtid_binlog_pos")
	} else if end.ByGTID {
		end.GTIDs = strings.ReplaceAll(status[4], "\n", "")
	}
	return end, err
}
