// Package e2e installs planeguard from its image and manifests on a real kubeadm cluster, and breaks things.
//
// Without a build tag it has one test of each promise, which CI runs. The tag "full" adds all the others.
//
// By default it starts its own cluster, which needs root. With E2E_KUBECONFIG, E2E_IMAGE and E2E_UPGRADE_IMAGE
// it uses that cluster instead, drains its control-plane nodes, and skips the tests that break machines.
package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const (
	yes = "True"
	no  = "False"

	preset = `{name: control-plane, preset: Kubeadm}`
)

var (
	// lab is nil on a cluster that the user has named.
	lab *kubeadm.Lab
	// labOptions are what the tests of this build need from the lab.
	labOptions kubeadm.Options
	// servers are the ways to the API: in the lab, one for each node.
	servers             []*cluster.Cluster
	members             []string
	image, upgradeImage string
	planeguard          = repo.Path("bin", "planeguard")
)

func TestMain(m *testing.M) {
	klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(io.Discard))))
	if kubeconfig := os.Getenv("E2E_KUBECONFIG"); kubeconfig != "" {
		os.Exit(run(m, connect(kubeconfig)))
	}
	pause, err := time.ParseDuration(cmp.Or(os.Getenv("E2E_PAUSE"), "0"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "E2E_PAUSE must be a duration, such as 10m:", err)
		os.Exit(1)
	}
	kubeadm.Main(labOptions, func(started *kubeadm.Lab) int {
		lab, image, upgradeImage = started, kubeadm.Image, kubeadm.UpgradeImage
		for _, node := range lab.Nodes {
			servers = append(servers, node.Cluster)
		}
		if pause > 0 {
			fmt.Printf("Pausing for %s. Enter this process's network with nsenter, and use KUBECONFIG=%s\n", pause, servers[0].Kubeconfig)
			time.Sleep(pause)
		}
		return run(m, nil)
	})
}

func connect(kubeconfig string) error {
	image, upgradeImage = os.Getenv("E2E_IMAGE"), os.Getenv("E2E_UPGRADE_IMAGE")
	if image == "" || upgradeImage == "" || image == upgradeImage {
		return errors.New("set E2E_IMAGE and E2E_UPGRADE_IMAGE to two planeguard images that the cluster can pull")
	}
	kubeBin, err := repo.KubeBin()
	if err != nil {
		return err
	}
	server, err := cluster.Connect(kubeBin, kubeconfig, "")
	if err != nil {
		return err
	}
	servers = append(servers, server)
	// The tests end by uninstalling.
	out, err := server.Kubectl(context.Background(), "get", "crd", "planeguards.planeguard.dev", "--ignore-not-found", "-o", "name")
	return errors.Join(err, cluster.Expect(err != nil || out == "", "planeguard is installed there already, and the tests would remove it"))
}

func run(m *testing.M, err error) int {
	if err == nil {
		err = findMembers()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	code := m.Run()
	if lab == nil {
		if err := uninstall(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return code
}

func findMembers() error {
	out, err := servers[0].Kubectl(context.Background(), "get", "nodes", "-l", "node-role.kubernetes.io/control-plane", "-o", "jsonpath={.items[*].metadata.name}")
	members = strings.Fields(out)
	return errors.Join(err, cluster.Expect(len(members) == 3, "the tests need three control-plane nodes, not %q", members))
}
