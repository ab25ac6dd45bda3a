package mysql

import (
	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	my "github.com/trailhook/trailhook/internal/db/mysql"
)

// set is a statement with a list of rows in its text.
type set struct {
	statement  *db.Statement
	shape      *plan.Shape
	head, tail string
	// written and matched are the columns of each row that come from its new and its old values.
	written, matched []int
	// most limits the rows, and limit the bytes.
	most, limit int
}

// size is the most that a row's text can take.
func (s *set) size(write *plan.Write) int {
	const framing = 26
	size := framing * (len(s.written) + len(s.matched))
	for _, column := range s.written {
		size += 2 * len(write.New[column].Data)
	}
	for _, column := range s.matched {
		size += 2 * len(write.Old[column].Data)
	}
	return size
}

func (s *set) fit(writes []*plan.Write) int {
	size := len(s.head) + len(s.tail)
	for count, write := range writes {
		if size += s.size(write); count == s.most || size > s.limit {
			return max(count, 1)
		}
	}
	return len(writes)
}

func (s *set) op(writes []*plan.Write) db.Op {
	columns := s.shape.Target.Columns
	text := append(make([]byte, 0, len(s.head)+len(s.tail)+min(len(writes)*s.size(writes[0])/3, s.limit)), s.head...)
	for _, write := range writes {
		text = append(text, '(')
		for _, column := range s.written {
			text = append(my.AppendLiteral(text, &columns[column].Type, write.New[column]), ',')
		}
		for _, column := range s.matched {
			text = append(my.AppendLiteral(text, &columns[column].Type, write.Old[column]), ',')
		}
		text = append(text[:len(text)-1], "),"...)
	}
	return db.Op{Statement: s.statement, Load: append(text[:len(text)-1], s.tail...)}
}
