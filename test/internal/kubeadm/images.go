package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/planeguard/planeguard/test/internal/repo"
)

// Registry is in the names of the lab's images. It does not exist, so any other image there cannot be pulled.
const Registry = "lab.invalid"

// Two builds of the product, for upgrades.
const (
	Image        = Registry + "/planeguard:v1"
	UpgradeImage = Registry + "/planeguard:v2"
)

// ImageOf returns the image of etcd or of one of Kubernetes' own static pods.
func (l *Lab) ImageOf(program string) string { return Registry + "/" + program + ":" + l.version }

// Release returns the planeguard program and the image of one of Options.Releases.
func (l *Lab) Release(commit string) (program, image string) {
	return releaseProgram(l.dir, commit), ReleaseImage(commit)
}

func releaseProgram(dir, commit string) string { return filepath.Join(dir, "planeguard-"+commit) }

// ReleaseImage returns the name of a released commit's image.
func ReleaseImage(commit string) string { return Registry + "/planeguard:" + commit }

const sandboxImage = Registry + "/pause:1"

// prepare does what needs the network: it fetches the programs and builds every image into dir/images.
func prepare(ctx context.Context, dir string, options Options) (kubeBin string, err error) {
	if kubeBin, err = repo.KubeBin(); err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(kubeBin, "kubeadm")); err != nil {
		return "", errors.New("kubeadm and kubelet come from conda-forge; install micromamba, or set KUBE_BIN to a folder that has them")
	}
	fmt.Println("Building images")
	archive := func(image string) string {
		return filepath.Join(dir, "images", strings.NewReplacer("/", "-", ":", "-").Replace(image)+".tar")
	}
	if err := os.Mkdir(filepath.Join(dir, "images"), 0o750); err != nil {
		return "", err
	}
	for _, commit := range options.Releases {
		built, err := repo.Release(commit, ReleaseImage(commit))
		if err != nil {
			return "", err
		}
		if err := errors.Join(
			os.Symlink(filepath.Join(built, "image.tar"), archive(ReleaseImage(commit))),
			os.Symlink(filepath.Join(built, "planeguard"), releaseProgram(dir, commit)),
		); err != nil {
			return "", err
		}
	}
	for _, image := range []string{Image, UpgradeImage} {
		_, tag, _ := strings.Cut(image, ":")
		if _, err := shell(ctx, "", "make", "-C", repo.Path(), "image", "IMAGE="+image, "VERSION="+tag, "ARCHIVE="+archive(image)); err != nil {
			return "", err
		}
	}

	version, err := kubernetesVersion(ctx, kubeBin)
	if err != nil {
		return "", err
	}
	images := map[string][]string{sandboxImage: {repo.Path("_output", runtime.GOARCH, "pause")}}
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		images[Registry+"/"+program+":"+version] = []string{filepath.Join(kubeBin, program)}
	}
	for image, files := range options.Images {
		images[image] = files
	}
	for image, files := range images {
		words := []string{repo.Path("_output", "tools", "image"), "--tag", image, "--output", archive(image), "--arch", runtime.GOARCH}
		if entrypoint := options.Entrypoints[image]; entrypoint != "" {
			words = append(words, "--entrypoint", entrypoint, "--cmd", "pause")
		} else {
			words = append(words, "--cmd", "/usr/bin/pause")
		}
		if _, err := shell(ctx, "", append(words, withLibraries(ctx, files)...)...); err != nil {
			return "", err
		}
	}
	return kubeBin, nil
}

var absolutePath = regexp.MustCompile(`/\S+`)

// withLibraries adds what the programs need to start. conda-forge's say that they are static but want the ELF
// loader, so the shell's libraries always go in.
func withLibraries(ctx context.Context, files []string) []string {
	libraries := map[string]bool{}
	for _, file := range append([]string{"/bin/sh"}, files...) {
		source, _, _ := strings.Cut(file, "=")
		out, _ := shell(ctx, "", "ldd", source) // It fails for a static program, which needs nothing.
		for _, library := range absolutePath.FindAllString(out, -1) {
			libraries[library] = true
		}
	}
	for library := range libraries {
		files = append(files, library+"="+library)
	}
	return files
}

func kubernetesVersion(ctx context.Context, kubeBin string) (string, error) {
	out, err := shell(ctx, "", filepath.Join(kubeBin, "kubeadm"), "version", "-o", "short")
	return strings.TrimSpace(out), err
}
