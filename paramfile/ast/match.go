package ast

import (
	"strings"
	"unicode/utf8"
)

// Matches reports whether a stored name fits. Case counts only in quotes.
func (i Ident) Matches(name string) bool {
	if i.Quoted {
		return i.Text == name
	}
	if !i.Wild() {
		return strings.EqualFold(i.Text, name)
	}
	return matchWildcard(strings.ToLower(i.Text), strings.ToLower(name))
}

// Simplify strips a name of the first prefix and suffix that it has.
func (m ColMatch) Simplify(name string) string {
	for _, prefix := range m.Prefixes {
		if len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
			name = name[len(prefix):]
			break
		}
	}
	for _, suffix := range m.Suffixes {
		if rest := len(name) - len(suffix); rest > 0 && strings.EqualFold(name[rest:], suffix) {
			return name[:rest]
		}
	}
	return name
}

// Find returns the index of the name that is spelt exactly so, or else those that match but for case.
func (i Ident) Find(names []string) []int {
	var found []int
	for index, name := range names {
		if name == i.Text {
			return []int{index}
		}
		if !i.Quoted && strings.EqualFold(name, i.Text) {
			found = append(found, index)
		}
	}
	return found
}

func matchWildcard(pattern, name string) bool {
	var starPattern, starName string
	starred := false
	for name != "" {
		want, wantSize := utf8.DecodeRuneInString(pattern)
		got, gotSize := utf8.DecodeRuneInString(name)
		switch {
		case want == '*':
			pattern = pattern[1:]
			starPattern, starName, starred = pattern, name, true
		case pattern != "" && (want == '?' || want == got):
			pattern, name = pattern[wantSize:], name[gotSize:]
		case starred:
			_, size := utf8.DecodeRuneInString(starName)
			starName = starName[size:]
			pattern, name = starPattern, starName
		default:
			return false
		}
	}
	return strings.Trim(pattern, "*") == ""
}
