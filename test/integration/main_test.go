// Package integration tests the controllers and the binaries against real etcd, kube-apiserver and
// kube-controller-manager, with the RBAC that the install grants.
package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/standin"
)

const (
	oldImage = "example.com/guard:1"
	newImage = "example.com/guard:2"
	badImage = "example.com/" + standin.Unpullable + ":3"

	yes = "True"
	no  = "False"
)

var (
	plane      *controlplane.ControlPlane
	machines   *standin.Machines
	planeguard string
	// operatorConfig has the rights of the operator's service account.
	operatorConfig *rest.Config
)

func TestMain(m *testing.M) {
	klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(io.Discard))))
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if planeguard, err = repo.Planeguard(); err != nil {
		return 0, err
	}
	if plane, err = controlplane.Start(ctx); err != nil {
		return 0, err
	}
	defer plane.Stop()
	if err := errors.Join(plane.Install(ctx, planeguard, "--image", oldImage), plane.InstallOpenShiftCRDs(ctx, cluster.KubeSchedulerCRD)); err != nil {
		return 0, err
	}
	kubeconfig, err := plane.KubeconfigFor(ctx, cluster.OperatorNamespace, "planeguard")
	if err != nil {
		return 0, err
	}
	if operatorConfig, err = clientcmd.BuildConfigFromFlags("", kubeconfig); err != nil {
		return 0, err
	}
	if machines, err = standin.New(ctx, plane.Kube); err != nil {
		return 0, err
	}
	if machines.Certificate, err = plane.Certificate(); err != nil {
		return 0, err
	}
	defer func() {
		if guestPlane != nil {
			guestPlane.Stop()
		}
	}()
	return m.Run(), nil
}
