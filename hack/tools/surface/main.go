// Command surface prints one line for each thing that a user can rely on, apart from the CRDs: the stored formats
// (formats.go), the Go names (names.go), and the commands and flags of the programs that it is given (flags.go).
// With -documented it leaves out the names and flags that the manual does not show (manual.go).
//
// It runs in the repository's root.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"

	"golang.org/x/tools/go/packages"
)

const module = "github.com/planeguard/planeguard/"

func main() {
	onlyDocumented := flag.Bool("documented", false, "Leave out the names and flags that the manual does not show.")
	flag.Parse()
	lines, err := surface(flag.Args(), *onlyDocumented)
	if err != nil {
		log.Fatal(err)
	}
	slices.Sort(lines)
	for _, line := range slices.Compact(lines) {
		fmt.Println(line)
	}
}

func surface(programs []string, onlyDocumented bool) ([]string, error) {
	mode := packages.NeedName | packages.NeedTypes | packages.NeedSyntax
	loaded, err := packages.Load(&packages.Config{Mode: mode}, "./pkg/...", "./internal/...", "./bindata")
	if err != nil {
		return nil, err
	} else if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("the packages do not compile")
	}
	lines, err := storedLines(loaded)
	if err != nil {
		return nil, err
	}
	names := exportedNames(loaded)
	usages, err := usagesOf(programs)
	if err != nil {
		return nil, err
	}
	if onlyDocumented {
		pages, err := readManual()
		if err != nil {
			return nil, err
		}
		names, usages = pages.shownNames(names), pages.shownUsages(usages)
	}
	for _, n := range names {
		lines = append(lines, n.String())
	}
	for _, u := range usages {
		lines = append(lines, u.String())
	}
	return lines, nil
}
