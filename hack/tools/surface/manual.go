package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// forContributors are the pages under docs that promise nothing.
var forContributors = []string{"architecture.md", "benchmarks.md", "soak.md", "testing.md"}

// page has the words that a page sets as code.
type page struct {
	// identifiers are those outside the blocks of other languages than Go.
	identifiers map[string]bool
	words       map[string]bool
}

type manual []page

var (
	code       = regexp.MustCompile("(?s)```(\\w*)\n.*?```|`[^`]+`")
	identifier = regexp.MustCompile(`\w+`)
	word       = regexp.MustCompile(`[\w-]+`)
)

func readManual() (pages manual, _ error) {
	files, err := filepath.Glob("docs/*.md")
	if err != nil {
		return nil, err
	}
	for _, file := range append(files, "README.md") {
		if slices.Contains(forContributors, filepath.Base(file)) {
			continue
		}
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		pages = append(pages, parsePage(string(text)))
	}
	return pages, nil
}

func parsePage(text string) page {
	p := page{identifiers: map[string]bool{}, words: map[string]bool{}}
	for _, match := range code.FindAllStringSubmatch(text, -1) {
		for _, found := range word.FindAllString(match[0], -1) {
			p.words[found] = true
		}
		if match[1] == "go" || !strings.HasPrefix(match[0], "```") {
			for _, found := range identifier.FindAllString(match[0], -1) {
				p.identifiers[found] = true
			}
		}
	}
	return p
}

// shownNames returns each name that is on one page with its package's. A field or method counts only if its type is
// shown, or is in the declaration of something that is. In doubt, a name counts.
func (m manual) shownNames(all []name) (shown []name) {
	all = slices.DeleteFunc(slices.Clone(all), func(n name) bool {
		return !slices.ContainsFunc(m, func(p page) bool { return p.identifiers[n.pkg.Name()] && p.identifiers[n.ident] })
	})
	for isGrowing := true; isGrowing; {
		isGrowing = false
		for _, n := range all {
			if !slices.Contains(shown, n) && (n.owner == "" || slices.ContainsFunc(shown, n.isReachedFrom)) {
				shown, isGrowing = append(shown, n), true
			}
		}
	}
	return shown
}

func (n name) isReachedFrom(other name) bool {
	return other.pkg == n.pkg && (other.owner == "" && other.ident == n.owner ||
		slices.Contains(identifier.FindAllString(other.declaration, -1), n.owner))
}

// shownUsages returns each command that is on some page, with each of its flags that is on one too.
func (m manual) shownUsages(all []usage) []usage {
	shows := func(word string) bool {
		return slices.ContainsFunc(m, func(p page) bool { return p.words[word] })
	}
	return slices.DeleteFunc(slices.Clone(all), func(u usage) bool {
		return slices.ContainsFunc(u.command, func(word string) bool { return !shows(word) }) || u.flag != "" && !shows(u.flag)
	})
}
