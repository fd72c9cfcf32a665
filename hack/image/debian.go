package main

import (
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// triplets name the folder of each architecture's libraries.
var triplets = map[string]string{
	"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu",
	"ppc64le": "powerpc64le-linux-gnu", "s390x": "s390x-linux-gnu",
}

// fromDebian returns a program from a Debian root, with the libraries that it loads. It adds each package's copyright
// file, which licences require, and its dpkg record, which scanners read. It runs nothing from the root, so the root
// may be of another architecture.
func fromDebian(root, program, architecture string) (map[string][]byte, error) {
	files := map[string][]byte{}
	var patterns []string
	for queue := []string{program}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if files[name] != nil {
			continue
		}
		// The loader's usual name is an absolute link, which would lead out of the root.
		source := name
		if name != program {
			source = path.Join("/lib", triplets[architecture], path.Base(name))
		}
		data, err := os.ReadFile(filepath.Join(root, source))
		if err != nil {
			return nil, fmt.Errorf("%w; the image needs Debian's %s for %s, see docs/install.md",
				err, path.Base(program), architecture)
		}
		needed, err := dependencies(filepath.Join(root, source), triplets[architecture])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files[name] = data
		queue = append(queue, needed...)
		patterns = append(patterns, "*"+source)
	}
	return files, addRecords(root, patterns, files)
}

func dependencies(file, triplet string) ([]string, error) {
	binary, err := elf.Open(file)
	if err != nil {
		return nil, err
	}
	defer binary.Close() //nolint:errcheck // It is only read.
	needed, err := binary.ImportedLibraries()
	for i, library := range needed {
		needed[i] = path.Join("/lib", triplet, library)
	}
	if section := binary.Section(".interp"); section != nil && err == nil {
		var loader []byte
		loader, err = io.ReadAll(section.Open())
		needed = append(needed, strings.TrimRight(string(loader), "\x00"))
	}
	return needed, err
}

func addRecords(root string, patterns []string, files map[string][]byte) error {
	query := func(args ...string) ([]byte, error) {
		database := []string{"--admindir", filepath.Join(root, "var/lib/dpkg")}
		out, err := exec.Command("dpkg-query", append(database, args...)...).Output()
		if err != nil {
			err = fmt.Errorf("dpkg-query %s: %w", args[0], err)
		}
		return out, err
	}
	owners, err := query(append([]string{"--search"}, patterns...)...)
	if err != nil {
		return err
	}
	packages := map[string]bool{}
	for line := range strings.Lines(string(owners)) {
		owner, _, _ := strings.Cut(line, ": ")
		if !strings.Contains(owner, " ") { // Otherwise the line is a note about a diversion.
			packages[owner] = true
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(packages)) {
		name, _, _ := strings.Cut(owner, ":")
		files["/var/lib/dpkg/status.d/"+name], err = query("--status", owner)
		if err != nil {
			return err
		}
		copyright := path.Join("/usr/share/doc", name, "copyright")
		files[copyright], err = os.ReadFile(filepath.Join(root, copyright))
		if err != nil {
			return err
		}
	}
	return nil
}
