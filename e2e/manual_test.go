package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedBlock   = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	codeSpan      = regexp.MustCompile("`([^`\n]+)`")
	localLink     = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	lackingSecret = regexp.MustCompile(`warning: .* is not (set|in the credential store)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)`)
)

func eachPage(t *testing.T, check func(t *testing.T, path, text string)) {
	t.Parallel()
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../examples/*/README.md"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(t, err)
			t.Run(path[3:], func(t *testing.T) { check(t, path, string(text)) })
		}
	}
}

func TestManualLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, path, text string) {
		for _, link := range localLink.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if page, _ := os.ReadFile(target); link[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(page), -1), func(title []string) bool {
				return strings.NewReplacer(" ", "-", "'", "", ",", "").Replace(strings.ToLower(title[1])) == link[2]
			}) {
				t.Errorf("%s has no heading for #%s", target, link[2])
			}
		}
	})
}

// A block with no language is a parameter file, or some lines of one.
func TestManualParametersPassTheCheck(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		path := filepath.Join(t.TempDir(), "g.prm")
		for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
			if block[1] != "" {
				continue
			}
			var complaints string
			passes := slices.ContainsFunc([]string{
				"%s", "REPLICAT r\nTARGETDB 'postgres://h/d'\n%s\nMAP a, TARGET a;", "REPLICAT r\n%s\nMAP a, TARGET a;", "EXTRACT e\n%s\nEXTTRAIL zz\nTABLE a;",
				"EXTRACT e\nSOURCEDB 'postgres://h/d'\nEXTTRAIL zz\n%s\nTABLE a;", "EXTRACT e\nSOURCEDB 'postgres://h/d'\n%s\nTABLE a;",
			}, func(frame string) bool {
				must(t, os.WriteFile(path, []byte(strings.Replace(frame, "%s", block[2], 1)), 0o600))
				output, err := exec.Command(binary, "--home", filepath.Dir(path), "check", "--offline", path).CombinedOutput()
				complaints += string(output)
				return err == nil && !strings.Contains(lackingSecret.ReplaceAllString(string(output), ""), "warning:")
			})
			if !passes {
				t.Errorf("%s\n%s", block[2], complaints)
			}
		}
	})
}

// The transcripts of the examples are played by TestExamples. Elsewhere each command and flag must exist.
func TestManualCommandsExist(t *testing.T) {
	makefile, err := os.ReadFile("../Makefile")
	must(t, err)
	usage, err := exec.Command(binary, "--help").Output()
	must(t, err)
	eachPage(t, func(t *testing.T, _, text string) {
		var lines []string
		for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
			if block[1] == "sh" {
				lines = slices.AppendSeq(lines, strings.Lines(block[2]))
			}
		}
		for _, span := range codeSpan.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			lines = append(lines, span[1])
		}
		for _, line := range lines {
			line, _, _ = strings.Cut(line, " #")
			words := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(line))
			switch {
			case len(words) < 2:
			case words[0] == "make":
				contains(t, string(makefile), "\n"+words[1]+":")
			case words[0] == "trailhook":
				checkFlags(t, words[1:])
			case strings.Contains(string(usage), "\n  "+words[0]+" "):
				checkFlags(t, words)
			}
		}
	})
}

func checkFlags(t *testing.T, words []string) {
	command := words[:1]
	if slices.Contains([]string{"credential", "discards"}, words[0]) {
		command = words[:min(2, len(words))]
	}
	help, err := exec.Command(binary, append(slices.Clone(command), "--help")...).CombinedOutput()
	if err != nil {
		t.Errorf("%s: %s", words, help)
	}
	for _, word := range words {
		if strings.HasPrefix(word, "--") && !regexp.MustCompile(regexp.QuoteMeta(word)+`[ =]`).Match(help) {
			t.Errorf("%s has no flag %s", command, word)
		}
	}
}

func TestFirstPipelineOfTheReadme(t *testing.T) {
	p := newPipe(t)
	must(t, os.RemoveAll(filepath.Join(p.home, "dirprm")))
	p.source.sql(`CREATE TABLE customers (id serial PRIMARY KEY, name text); CREATE TABLE orders (id serial PRIMARY KEY, customer_id int REFERENCES customers);
		CREATE TABLE keyless (n int); INSERT INTO customers VALUES (1, 'Acme'); INSERT INTO orders VALUES (10, 1)`)
	readme, err := os.ReadFile("../README.md")
	must(t, err)
	section := strings.Split(string(readme), "\n## ")[1]
	here := strings.NewReplacer("postgres://app@db1/shop", p.source.url, "postgres://app@db2/shop", p.target.url, " run ", " run --drain ")
	for _, block := range fencedBlock.FindAllStringSubmatch(section, -1) {
		if block[1] == "" {
			p.write("dirprm/rep.prm", p.read("dirprm/rep.prm")+block[2])
			continue
		}
		for line := range strings.Lines(block[2]) {
			command, _, _ := strings.Cut(line, " #")
			p.run(strings.Fields(here.Replace(command))[1:]...)
		}
	}
	p.target.has("TABLE orders", "10|1|Acme")
}
