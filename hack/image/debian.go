package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"pault.ag/go/debian/deb"
)

// triplets name the folder of each architecture's libraries.
var triplets = map[string]string{
	"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu",
	"ppc64le": "powerpc64le-linux-gnu", "s390x": "s390x-linux-gnu",
}

// packagedFile is a file or a link in a Debian package.
type packagedFile struct {
	data []byte
	link string
	// owner is the package's name, and record its entry as dpkg would list it.
	owner  string
	record []byte
}

// debianTree has the files of some packages by path, with /lib merged into /usr/lib.
type debianTree map[string]packagedFile

// fromDebian returns a program from a folder of Debian packages, with the libraries that it loads. It adds each
// package's copyright file, which licences require, and its dpkg record, which scanners read. It runs nothing from
// them, so they may be of another architecture.
func fromDebian(folder, program, architecture string) (map[string][]byte, error) {
	tree := debianTree{}
	packages, _ := filepath.Glob(filepath.Join(folder, "*.deb")) // An empty folder lacks the program.
	for _, file := range packages {
		if err := tree.add(file); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	libraries := path.Join("/lib", triplets[architecture])
	files := map[string][]byte{}
	for queue := []string{program}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if files[name] != nil {
			continue
		}
		file, err := tree.open(name)
		if err != nil {
			return nil, err
		}
		needed, err := dependencies(file.data, libraries)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		copyrightName := path.Join("/usr/share/doc", file.owner, "copyright")
		copyright, err := tree.open(copyrightName)
		if err != nil {
			return nil, err
		}
		files[name], files[copyrightName] = file.data, copyright.data
		files["/var/lib/dpkg/status.d/"+file.owner] = file.record
		queue = append(queue, needed...)
	}
	return files, nil
}

func (t debianTree) add(file string) error {
	archive, closeFile, err := deb.LoadFile(file)
	if err != nil {
		return err
	}
	defer closeFile() //nolint:errcheck // It is only read.
	var record bytes.Buffer
	archive.Control.Set("Status", "install ok installed")
	if err := archive.Control.WriteTo(&record); err != nil {
		return err
	}
	for {
		header, err := archive.Data.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeSymlink:
			continue
		}
		data, err := io.ReadAll(archive.Data)
		if err != nil {
			return err
		}
		t[merged(header.Name)] = packagedFile{data, header.Linkname, archive.Control.Package, record.Bytes()}
	}
}

func merged(name string) string {
	name = path.Join("/", name)
	if strings.HasPrefix(name, "/lib") {
		return "/usr" + name
	}
	return name
}

// open follows links.
func (t debianTree) open(name string) (packagedFile, error) {
	file, found := t[merged(name)]
	switch {
	case !found:
		return file, fmt.Errorf("no package has %s; add its package to hack/image/packages.txt", name)
	case path.IsAbs(file.link):
		return t.open(file.link)
	case file.link != "":
		return t.open(path.Join(path.Dir(name), file.link))
	}
	return file, nil
}

// dependencies returns the paths of a program's libraries and loader.
func dependencies(data []byte, libraries string) ([]string, error) {
	binary, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	needed, err := binary.ImportedLibraries()
	for i, library := range needed {
		needed[i] = path.Join(libraries, library)
	}
	if section := binary.Section(".interp"); section != nil && err == nil {
		var loader []byte
		loader, err = section.Data()
		needed = append(needed, strings.TrimRight(string(loader), "\x00"))
	}
	return needed, err
}
