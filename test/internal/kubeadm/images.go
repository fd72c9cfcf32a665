package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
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
	if options.UpgradeTo == "" {
		for _, program := range staticPods {
			images[Registry+"/"+program+":"+version] = []string{filepath.Join(kubeBin, program)}
		}
	} else {
		laterBin, err := repo.KubeBinOf(options.UpgradeTo)
		if err := errors.Join(err, addKubeadmsImages(ctx, images, kubeBin), addKubeadmsImages(ctx, images, laterBin),
			os.Symlink(laterBin, filepath.Join(dir, laterFolder))); err != nil {
			return "", err
		}
	}
	for image, files := range options.Images {
		images[image] = files
	}
	for image, files := range images {
		words := []string{repo.Path("_output", "tools", "image"), "--tag", image, "--output", archive(image), "--arch", runtime.GOARCH}
		switch entrypoint := options.Entrypoints[image]; {
		case entrypoint != "":
			words = append(words, "--entrypoint", entrypoint, "--cmd", "pause")
		case files[0] == exitsAtOnce:
			words = append(words, "--entrypoint", "/usr/bin/true")
		default:
			words = append(words, "--cmd", "/usr/bin/pause")
		}
		if _, err := shell(ctx, "", append(words, withLibraries(ctx, files)...)...); err != nil {
			return "", err
		}
	}
	return kubeBin, nil
}

var staticPods = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

const laterFolder, exitsAtOnce = "later", "/bin/true"

// LaterBin returns the folder of the programs of Options.UpgradeTo.
func (l *Lab) LaterBin() string { return filepath.Join(l.dir, laterFolder) }

// addKubeadmsImages adds every image that the kubeadm in the folder asks for. The add-ons are not run, and its check of
// the cluster only needs a pause image that exits.
func addKubeadmsImages(ctx context.Context, images map[string][]string, kubeBin string) error {
	version, err := kubernetesVersion(ctx, kubeBin)
	if err != nil {
		return err
	}
	list, err := exec.CommandContext(ctx, filepath.Join(kubeBin, "kubeadm"), "config", "images", "list", "--image-repository", Registry, "--kubernetes-version", version).Output()
	for _, image := range strings.Fields(string(list)) {
		images[image] = []string{exitsAtOnce}
		if program, _, _ := strings.Cut(filepath.Base(image), ":"); slices.Contains(staticPods, program) {
			images[image] = []string{filepath.Join(kubeBin, program)}
		}
	}
	return err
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
