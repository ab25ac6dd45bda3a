package ast

import (
	"time"

	"github.com/trailhook/trailhook/internal/diag"
)

// Manager is what a manager file says about all groups, or a group's file about itself. Zero fields are unstated.
type Manager struct {
	Restarts                        []AutoRestart
	Purges                          []Purge
	LagInfo, LagCritical, LagReport time.Duration
	// FreeBytes is MINFREEMEGABYTES.
	FreeBytes int64
}

// AutoRestart is an AUTORESTART. An empty Kind stands for both.
type AutoRestart struct {
	Kind        GroupKind
	Pattern     string
	Retries     int
	Wait, Reset time.Duration
}

// Purge is a PURGEOLDEXTRACTS.
type Purge struct {
	Pos     diag.Pos
	Pattern string
	Age     time.Duration
	Files   int
}

// Reporting says what goes to a group's report, and when its files roll over.
type Reporting struct {
	Counts []ReportCount
	// The others are cron expressions, for REPORT, REPORTROLLOVER and DISCARDROLLOVER.
	Stats, Rollover, DiscardRollover []string
}

// ReportCount is a REPORTCOUNT, which has Records or Every.
type ReportCount struct {
	Records int64
	Every   time.Duration
	Rate    bool
}

// Encryption is an ENCRYPTTRAIL, or an ENCRYPT PASSWORD's cipher. An empty Key is the usual one.
type Encryption struct {
	Bits int
	Key  string
}
