//go:build full

// Package platforms runs the manual's recipes as they are written, on a dual-stack kubeadm cluster, with real Helm,
// Prometheus and Cluster API. It also runs the example operator there. It needs root.
//
// Each test starts with no planeguard, and removes it again. A run of all of them fails if some recipe was neither run
// nor is marked as not run.
package platforms

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/manual"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const (
	// These are the manual's names for kubeadm.Image and kubeadm.UpgradeImage.
	image, upgradeImage = "example.com/planeguard:v1", "example.com/planeguard:v2"

	prometheusImage = kubeadm.Registry + "/prometheus:1"
	exampleImage    = kubeadm.Registry + "/scheduler-operator:1"

	yes, no = "True", "False"
)

var (
	lab        *kubeadm.Lab
	planeguard = repo.Path("bin", "planeguard")
	example    = repo.Path("_output", "tools", "scheduler-operator")
	// path is the PATH of a recipe.
	path    string
	recipes []manual.Recipe
)

func TestMain(m *testing.M) {
	flag.Parse()
	klog.SetLogger(logr.Discard())
	options := kubeadm.Options{DualStack: true}
	var helm string
	if !kubeadm.IsNode() {
		prometheus, prometheusErr := repo.Program("prometheus")
		var helmErr, recipesErr error
		helm, helmErr = repo.Program("helm")
		recipes, recipesErr = manual.Recipes()
		if err := errors.Join(prometheusErr, helmErr, recipesErr); err != nil {
			os.Exit(fail(err))
		}
		options.Images = map[string][]string{
			prometheusImage: {prometheus},
			exampleImage:    {example, "/bin/bash=/bin/bash", "/bin/sleep", "/usr/bin/xargs"},
		}
	}
	kubeadm.Main(options, func(started *kubeadm.Lab) int {
		lab = started
		path = filepath.Dir(planeguard) + ":" + filepath.Dir(lab.ViaEndpoint.KubectlPath()) + ":" + filepath.Dir(helm) + ":" + os.Getenv("PATH")
		if err := prepareLab(context.Background()); err != nil {
			return fail(err)
		}
		if code := m.Run(); code != 0 || flag.Lookup("test.run").Value.String() != "" {
			return code
		}
		return fail(checkEveryRecipeWasRun())
	})
}

func fail(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

// prepareLab makes the nodes stand for workers too, as the recipes assume that there are some.
func prepareLab(ctx context.Context) error {
	_, err := lab.ViaEndpoint.Kubectl(ctx, "taint", "nodes", "--all", "node-role.kubernetes.io/control-plane-")
	for _, node := range lab.Nodes {
		for built, named := range map[string]string{kubeadm.Image: image, kubeadm.UpgradeImage: upgradeImage} {
			_, tagErr := node.Run(ctx, "ctr", "--namespace=k8s.io", "images", "tag", built, named)
			err = errors.Join(err, tagErr)
		}
	}
	return err
}
