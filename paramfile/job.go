package paramfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// job reads a standalone SQLEXEC.
func (p *parser) job(w *words) {
	w.tokens = nil
	tree, err := parseSyntax(jobGrammar(), p.current.statement)
	if err != nil {
		p.problems.Add(w.last, err)
		return
	}
	for i := range tree.Options {
		w.tokens = append(w.tokens, p.loose(&tree.Options[i])...)
	}
	job := &ast.Job{Pos: w.last, Login: p.jobLogin, OnError: ast.Raise}
	if tree.Hook == nil {
		job.Text = w.joined("SQL")
	} else {
		job.Assign = p.hook(job.Pos, tree.Hook, hookOwner{job: job})
		job.Timeout, job.OnError = job.Assign.Timeout, job.Assign.OnError
	}
	hasOptions := w.more()
	for w.more() {
		switch option := w.choose("EVERY", "CRON", "ONEXIT", "TIMEOUT", "ERROR", "THREADS"); option {
		case "THREADS":
			noted("a standalone statement runs once, outside the lanes").report(w, option)
			w.skipGroup()
		case "TIMEOUT":
			job.Timeout = w.duration()
		case "ERROR":
			job.OnError = errorPolicy(w)
		default:
			readSchedule(w, option, &job.Schedule)
		}
	}
	if job.Assign != nil {
		job.Assign.Timeout, job.Assign.OnError = job.Timeout, job.OnError
		p.toggles.Variables = append(slices.Clip(p.toggles.Variables), job.Assign)
	}
	if !p.ownCommand(w, job) {
		p.file.Jobs = append(p.file.Jobs, job)
	} else if hasOptions {
		w.fail(diag.Errorf(job.Pos, "this SQLEXEC is a setting and takes no options"))
	}
}

var (
	dbLoginText     = regexp.MustCompile(`(?is)^\s*DBLOGIN\b(.*)$`)
	listTablesText  = regexp.MustCompile(`(?is)^\s*LIST\s+TABLES\b\s*(.*?)[\s;]*$`)
	setTriggersText = regexp.MustCompile(`(?is)^\s*SET\s+TRIGGERS\s+(ON|OFF)[\s;]*$`)
	encryptText     = regexp.MustCompile(`(?is)^\s*ENCRYPT\s+PASSWORD\b(.*)$`)
)

// ownCommand handles the texts that never reach a server. It reports whether the text was a setting.
func (p *parser) ownCommand(w *words, job *ast.Job) bool {
	if match := dbLoginText.FindStringSubmatch(job.Text); match != nil {
		login, err := ParseLogin(job.Pos, match[1], p.file.Env)
		p.problems.Add(job.Pos, err)
		p.jobLogin, login.Base = &login, &p.file.Login
		return true
	}
	if match := setTriggersText.FindStringSubmatch(job.Text); match != nil {
		p.only(ast.Replicat, "SET TRIGGERS", job.Pos)
		if p.file.SuppressTriggers = ast.No; strings.EqualFold(match[1], "OFF") {
			p.file.SuppressTriggers = ast.Yes
		}
		return true
	}
	if match := listTablesText.FindStringSubmatch(job.Text); match != nil {
		job.Text, job.List = "", new(pattern(w, token{text: cmp.Or(match[1], "*"), pos: job.Pos}))
	}
	if match := encryptText.FindStringSubmatch(job.Text); match != nil {
		p.encryptPassword(job, match[1])
	}
	return false
}

func readSchedule(w *words, option string, schedule *ast.Schedule) {
	if option != "ONEXIT" && schedule.Repeats() {
		w.fail(diag.Errorf(w.last, "a schedule has one EVERY or one CRON"))
	}
	switch option {
	case "ONEXIT":
		schedule.OnExit = true
	case "EVERY":
		schedule.Every = w.duration()
	case "CRON":
		schedule.Cron = w.joined("an expression")
		if _, err := ParseCron(schedule.Cron); err != nil {
			w.fail(diag.Errorf(w.last, "the CRON expression is wrong: %w", err).
				Fix("write 'minute hour day month weekday', after TZ=Area/City if it is not in UTC"))
		}
	}
}

// ParseCron reads a five-field expression, which is in UTC unless it begins with TZ= or CRON_TZ=.
func ParseCron(text string) (cron.Schedule, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "TZ=") {
		text = "TZ=UTC " + text
	}
	schedule, err := cron.ParseStandard(text + " ")
	if err == nil && schedule.Next(time.Now()).IsZero() {
		return nil, diag.Errorf(diag.Pos{}, "it never fires")
	}
	return schedule, err
}
