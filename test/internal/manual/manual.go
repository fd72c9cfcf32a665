// Package manual reads the recipes of the manual, so that tests run the very text that people copy.
package manual

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/planeguard/planeguard/test/internal/repo"
)

const (
	// Ansible is the section that has the playbook.
	Ansible = "maintenance: Ansible"
	// ReadmeRoll is the section whose first recipe repeats that of the page on rolls.
	ReadmeRoll = "README: planeguard"
)

// Recipe is a block of shell commands, YAML or TOML.
type Recipe struct {
	// Section is the page's file name without .md, then a colon, a space and the nearest heading.
	Section string
	// Index counts the recipes of the section from zero.
	Index int
	Text  string
	// IsMarked is whether the section says that it was not run.
	IsMarked bool
}

// Recipes returns those of the README and of docs/.
func Recipes() ([]Recipe, error) {
	pages, err := filepath.Glob(repo.Path("docs", "*.md"))
	if err != nil {
		return nil, err
	}
	var recipes []Recipe
	for _, page := range append(pages, repo.Path("README.md")) {
		text, err := os.ReadFile(page)
		if err != nil {
			return nil, err
		}
		recipes = append(recipes, parse(strings.TrimSuffix(filepath.Base(page), ".md"), string(text))...)
	}
	return recipes, nil
}

// Find returns the text of one recipe.
func Find(section string, index int) (string, error) {
	recipes, err := Recipes()
	for _, recipe := range recipes {
		if recipe.Section == section && recipe.Index == index {
			return recipe.Text, nil
		}
	}
	return "", errors.Join(err, fmt.Errorf("the manual has no recipe %d in %q", index, section))
}

func parse(page, text string) (recipes []Recipe) {
	var section, language string
	var block *strings.Builder
	counts, marked := map[string]int{}, map[string]bool{}
	for line := range strings.Lines(text) {
		fence, isFence := strings.CutPrefix(line, "```")
		switch {
		case isFence && block == nil:
			language, block = strings.TrimSpace(fence), &strings.Builder{}
		case isFence:
			if slices.Contains([]string{"sh", "yaml", "toml"}, language) {
				recipes = append(recipes, Recipe{Section: section, Index: counts[section], Text: block.String()})
				counts[section]++
			}
			block = nil
		case block != nil:
			block.WriteString(line)
		case strings.HasPrefix(line, "#"):
			section = page + ": " + strings.Trim(line, "# \n")
		case strings.Contains(line, "*Not run"):
			marked[section] = true
		}
	}
	for i := range recipes {
		recipes[i].IsMarked = marked[recipes[i].Section]
	}
	return recipes
}
