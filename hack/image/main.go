// Command image writes a container image of the given files, with no daemon, registry or base image.
// The same files always give the same image.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

type options struct {
	tag, output, architecture, user, entrypoint, command string
	// debianProgram, if set, is taken from the folder debianPackages.
	debianPackages, debianProgram string
	// files are SOURCE, which goes to /usr/bin, or SOURCE=DESTINATION.
	files []string
}

func main() {
	var o options
	flag.StringVar(&o.tag, "tag", "", "the image's name")
	flag.StringVar(&o.output, "output", "", "the archive to write, for docker load or ctr images import")
	flag.StringVar(&o.architecture, "arch", "amd64", "the architecture of the files")
	flag.StringVar(&o.user, "user", "", "the user to run as")
	flag.StringVar(&o.entrypoint, "entrypoint", "", "the program that a container's arguments go to")
	flag.StringVar(&o.command, "cmd", "", "the program to run by default")
	flag.StringVar(&o.debianProgram, "debian-program", "", "the path of a Debian program to add, with its libraries")
	flag.StringVar(&o.debianPackages, "debian-packages", "", "the folder of Debian packages that has the program")
	flag.Parse()
	// An unset shell variable must not give an image that runs as root, or that has no architecture.
	flag.Visit(func(given *flag.Flag) {
		if strings.TrimSpace(given.Value.String()) == "" {
			log.Fatalf("--%s is empty: give %s", given.Name, given.Usage)
		}
	})
	o.files = flag.Args()
	if err := write(o); err != nil {
		log.Fatal(err)
	}
}

func write(o options) error {
	tag, err := name.NewTag(o.tag)
	if err != nil {
		return fmt.Errorf("--tag: %w", err)
	}
	files, err := archive(o)
	if err != nil {
		return err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	fast := tarball.WithCompressionLevel(gzip.BestSpeed)
	layer, err := tarball.LayerFromOpener(open, fast, tarball.WithCompressedCaching)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: o.architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: o.user, Entrypoint: strings.Fields(o.entrypoint), Cmd: strings.Fields(o.command),
			Env: []string{"PATH=/usr/bin"},
		},
	})
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(o.output), 0o750); err != nil {
		return err
	}
	return tarball.WriteToFile(o.output, tag, image)
}

func archive(o options) (_ []byte, err error) {
	files := map[string][]byte{}
	if o.debianProgram != "" {
		files, err = fromDebian(o.debianPackages, o.debianProgram, o.architecture)
		if err != nil {
			return nil, err
		}
	}
	for _, file := range o.files {
		source, destination, explicit := strings.Cut(file, "=")
		if !explicit {
			destination = path.Join("/usr/bin", filepath.Base(source))
		}
		files[destination], err = os.ReadFile(source)
		if err != nil {
			return nil, err
		}
	}
	var buffer bytes.Buffer
	out := tar.NewWriter(&buffer)
	errs := []error{out.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777})}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := tar.Header{Name: strings.TrimPrefix(name, "/"), Mode: 0o755, Size: int64(len(files[name]))}
		headerErr := out.WriteHeader(&header)
		_, err = out.Write(files[name])
		errs = append(errs, headerErr, err)
	}
	err = errors.Join(append(errs, out.Close())...)
	return buffer.Bytes(), err
}
