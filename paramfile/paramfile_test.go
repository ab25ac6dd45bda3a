package paramfile

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

var update = flag.Bool("update", false, "rewrite the expected outputs and the compatibility page")

func golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, _ := os.ReadFile(path); got != string(want) {
		t.Errorf("%s differs; run go test ./paramfile -update and review it. Got:\n%s", path, got)
	}
}

// TestMessages compares what each file in testdata gives with the .out file beside it.
func TestMessages(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.prm")
	for _, path := range paths {
		_, problems := Read("testdata", path)
		var text strings.Builder
		for _, problem := range problems {
			fmt.Fprintf(&text, "[%s] %s\n", problem.Severity, problem.Render())
		}
		golden(t, strings.TrimSuffix(path, ".prm")+".out", text.String())
	}
}

func TestCompatibilityPage(t *testing.T) {
	golden(t, "../docs/compatibility.md", CompatibilityPage())
	for _, table := range [][]entry{parameterTable(), clauseTable(), dbOptionTable(), logOptionTable()} {
		seen := map[string]bool{}
		for _, entry := range table {
			for keyword := range strings.FieldsSeq(entry.keywords) {
				if seen[keyword] || entry.advice == "" {
					t.Errorf("%s has two fates, or no advice", keyword)
				}
				seen[keyword] = true
			}
		}
	}
}

var positions = regexp.MustCompile(`"Pos":\{"File":"(?:[^"\\]|\\.)*","Line":\d+,"Col":\d+,"Text":"(?:[^"\\]|\\.)*","From":null\}|"Lines":\[[\d,]*\]|"Includes":(null|\[[^\]]*\])`)

// meaning is a file's tree without its positions.
func meaning(t *testing.T, file *ast.File, problems diag.List) string {
	t.Helper()
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	raw, err := json.Marshal(file)
	if err != nil {
		t.Fatal(err)
	}
	text, origin := string(raw), regexp.MustCompile(`"From":\{"How":"[^"]*",\}`)
	for before := ""; text != before; {
		before, text = text, origin.ReplaceAllString(positions.ReplaceAllString(text, ""), `"From":null`)
	}
	return text
}

const head = "REPLICAT r\nTARGETDB 'postgres://h/d'\n"

func TestFormsMeanTheSame(t *testing.T) {
	t.Setenv("OWNER", "a")
	t.Setenv("LIMIT", "5")
	const (
		plain  = "MAP a.t, TARGET b.t, COLMAP (USEDEFAULTS, x = y, z = 'it''s'), FILTER (n > 5);"
		macros = "MACRO #tgt PARAMS (#t) BEGIN , TARGET b.#t END;\nMACRO #cols\nPARAMS (#from, #rest)\nBEGIN\nx = #from, -- not; the END\n#rest\nEND;\nMACRO #own-er BEGIN a END;\n"
	)
	for clean, forms := range map[string][]string{
		plain: {
			"\tmap a.t target b.t colmap(usedefaults x=y z='it''s')filter(n>5) ;",
			"MAP a.t,&\n TARGET b.t, & -- don't; really\n COLMAP (USEDEFAULTS, &\n x = y,\n -- \"a comment\n z = 'it''s',), FILTER ((n > 5)); &",
			"COMMENT it's one\nMAP\u00a0a.t,\u00a0FILTER (n > 5), COLMAP (x = y, z = 'it''s', USEDEFAULTS), TARGET b.t;;\n\x1a",
			"MAP ?OWNER.t, TARGET b.t, COLMAP (USEDEFAULTS, x = y, z = 'it''s'), FILTER (n > ?LIMIT);",
			macros + "MAP #OWN-ER.t #tgt (t), COLMAP (USEDEFAULTS, #cols (y, {z = 'it''s',})), FILTER (n > 5);",
			"MACROCHAR $\nMACRO $id PARAMS ($v) BEGIN $v END;\nMACRO $all BEGIN\n" + strings.Replace(plain, "5", "$id ($id (5))", 1) + "\nEND;\n$all()",
			"INCLUDE library.mac\nMAP a.t, TARGET b.t, COLMAP (USEDEFAULTS, #columns ()), FILTER (n > 5);",
		},
		"REPERROR (DEFAULT, DISCARD)\nREPERROR (1, IGNORE)\nGETTRUNCATES\n" + plain: {"reperror(default,discard)\nREPERROR -1, IGNORE\nGETTRUNCATES;\n" + plain},
		"REPERROR (22P02, TRANSABORT, MAXRETRIES 2)\n" + plain:                      {"MAP a.t, REPERROR (22P02 TRANSABORT MAXRETRIES 2)" + plain[7:]},
		"SETENV (LANG = 'SIMPLIFIED CHINESE_CHINA.UTF8')\n" + plain:                 {"setenv (LANG=SIMPLIFIED CHINESE_CHINA.UTF8) -- it's\n" + plain, "SETENV LANG=\"SIMPLIFIED CHINESE_CHINA.UTF8\";\n" + plain},
		"USERID 'c##admin', PASSWORD '#a(b;c''d'\n" + plain:                         {"USERID c##admin PASSWORD #a(b;c'd\n" + plain, "userid c##admin, &\n password #a(b;c'd\n" + plain},
		"DISCARDFILE 'C:/gg/r.dsc', MEGABYTES 5\n" + plain:                          {"DISCARDFILE C:\\gg\\r.dsc,APPEND,megabytes 5\n" + plain},
		"COLMATCH NAMES a = b\nMAPEXCLUDE a.\"x y\"\n" + plain:                      {"COLMATCH NAMES a=b\nMAPEXCLUDE a.\"x y\";\n" + plain},
		"SOURCECATALOG c\n" + plain:                                                 {"MAP c." + plain[4:]},
		"MAP a.t, TARGET b.t, FILTER (ON INSERT, ON UPDATE, @BEFORE (include) = 0.10);": {
			"MAP a.t, TARGET b.t, FILTER (before.include = 0.10, IGNORE DELETE);", "MAP a.t, TARGET b.t, FILTER (IGNORE DELETE, BEFORE\ninclude = 0.10);",
		},
		"MAP a.t, TARGET b.t, SQLEXEC (ID id, QUERY 'select a from t', NOPARAMS, ERROR IGNORE, TRACE ALL);": {
			"MAP a.t TARGET b.t SQLEXEC (TRACE ERROR IGNORE QUERY \"select a \" &\n\"from \"\n't' ID id);",
		},
		"SQLEXEC 'call p()' EVERY 60 SECONDS ONEXIT": {"SQLEXEC \"call \"\n \"p()\"\n ONEXIT, EVERY 1 MIN;"},
	} {
		file, problems := Parse("testdata", "f", head+clean)
		want := meaning(t, file, problems)
		for _, form := range forms {
			if file, problems := Parse("testdata", "f", head+form); meaning(t, file, problems) != want {
				t.Errorf("%s\ngot  %s\nwant %s", form, meaning(t, file, problems), want)
			}
		}
	}
}

func TestEncodings(t *testing.T) {
	const text = "CHARSET windows-1252\n" + head + "-- Größe\nMAP a.t, TARGET b.t, SQLEXEC (ID q, QUERY 'select 1\n, ''é''', NOPARAMS);"
	file, problems := Parse("", "f", text)
	want, path := meaning(t, file, problems), filepath.Join(t.TempDir(), "f.prm")
	for _, encoding := range []encoding.Encoding{charmap.Windows1252, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			saved, _ := encoding.NewEncoder().String(strings.ReplaceAll(text, "\n", lineEnd))
			if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
				t.Fatal(err)
			}
			if file, problems := Read("", path); meaning(t, file, problems) != want {
				t.Errorf("%v with %q reads differently", encoding, lineEnd)
			}
		}
	}
}

func TestGlobals(t *testing.T) {
	home := t.TempDir()
	for name, content := range map[string]string{"GLOBALS": "CHECKPOINTTABLE a.b\nNOUSEANSISQLQUOTES", "r.prm": head + "MAP a.t, TARGET b.t, WHERE (c = 'x');", "mgr.prm": "PORT 7809"} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, kind := range map[string]ast.GroupKind{"GLOBALS": ast.NoGroup, "mgr.prm": ast.NoGroup, "r.prm": ast.Replicat} {
		if file, problems := Read(home, filepath.Join(home, name)); problems.Err() != nil || file.Kind != kind || file.QuotedNames != ast.No {
			t.Errorf("%s: %v, %+v", name, problems, file)
		}
	}
}

func TestLimits(t *testing.T) {
	chain := func(levels int, first, body string) string {
		text := "MACRO #m0 BEGIN " + first + " END;\n"
		for level := 1; level <= levels; level++ {
			text += fmt.Sprintf("MACRO #m%d BEGIN %s END;\n", level, strings.ReplaceAll(body, "#", fmt.Sprint("#m", level-1)))
		}
		return text + fmt.Sprint("#m", levels)
	}
	for text, want := range map[string]string{
		"MACRO #a BEGIN #b END;\nMACRO #b BEGIN #a END;\n#a": "macro #a leads back to itself",
		"OBEY loop.inc":      "leads back to itself",
		chain(40, "", "#"):   "nested deeper than the limit of 32",
		chain(30, "", "# #"): "more often than the limit",
		chain(30, "'"+strings.Repeat("x", 1e5)+"'", "# #"):       "larger than the limit of 16 MiB",
		"MAP t, FILTER " + strings.Repeat("(", 1e6):              "nested deeper than the limit of 100",
		"MAP t, FILTER (" + strings.Repeat("1 + ", 1e6) + "1);":  "longer than the limit",
		strings.Repeat("MACRO ", 1e5) + strings.Repeat("'", 1e5): "malformed",
	} {
		began := time.Now()
		if _, problems := Parse("testdata", "f", text); !strings.Contains(problems.Error(), want) {
			t.Errorf("%.60s: got %.300s after %s", text, problems.Error(), time.Since(began))
		}
	}
}

func FuzzParse(f *testing.F) {
	paths, _ := filepath.Glob("testdata/*.prm")
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		for line := range strings.SplitSeq(string(content), "\n\n") {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if upper := strings.ToUpper(text); strings.Contains(upper, "INCLUDE") || strings.Contains(upper, "OBEY") {
			t.Skip("it would read other files")
		}
		file, problems := Parse("", "f", text)
		for _, problem := range problems {
			if !strings.HasPrefix(problem.Render(), "f") {
				t.Fatalf("a problem with no place: %s", problem)
			}
		}
		if problems.Err() == nil && file.Kind == "" {
			t.Fatal("no error, and no kind")
		}
	})
}
