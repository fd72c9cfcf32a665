// Command demo runs the operator on a local control plane, and shows a roll, and drains and locks allowed and refused.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
	"github.com/planeguard/planeguard/test/internal/repo"
	"github.com/planeguard/planeguard/test/internal/standin"
)

const (
	image      = "example.com/planeguard:demo"
	planeGuard = `apiVersion: planeguard.dev/v1alpha1
kind: PlaneGuard
metadata: {name: cluster}
spec:
  guards:
  - {name: control-plane, preset: Kubeadm, minReadySeconds: 3}
`
	conditionsTable = `go-template={{range .status.conditions}}{{if ne .type "EvaluationConditionsDetected"}}` +
		`{{printf "%-12s %-6s %s\n" .type .status .reason}}{{end}}{{end}}`
)

func main() {
	keep := flag.Bool("keep", false, "leave the cluster up until Ctrl-C")
	flag.Parse()
	klog.SetLogger(klog.Logger{}) // Clients complain when the control plane is stopped.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *keep)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) error {
	planeguard, err := repo.Planeguard()
	if err != nil {
		return err
	}
	say("Starting etcd, kube-apiserver and kube-controller-manager on loopback")
	plane, err := controlplane.Start(ctx)
	if err != nil {
		return err
	}
	defer plane.Stop()
	if err := setUp(ctx, plane, planeguard); err != nil {
		return err
	}
	if err := showRoll(ctx, plane.Cluster, planeguard); err != nil {
		return err
	}
	if err := showDrains(ctx, plane.Cluster, planeguard); err != nil {
		return err
	}
	if err := showLock(ctx, plane.Cluster, planeguard); err != nil {
		return err
	}
	if keep {
		say("The cluster stays up until Ctrl-C. In another terminal:\n\n    export KUBECONFIG=" + plane.Kubeconfig)
		<-ctx.Done()
	}
	say("Stopping everything")
	return nil
}

func setUp(ctx context.Context, plane *controlplane.ControlPlane, planeguard string) error {
	say("Adding three control-plane nodes, with a real etcd, and stand-ins for their kubelets and other static pods")
	machines, err := standin.New(ctx, plane.Kube)
	if err != nil {
		return err
	}
	machines.Certificate, err = plane.Certificate()
	if err != nil {
		return err
	}
	var nodes []*standin.Node
	for _, name := range []string{"m1", "m2", "m3"} {
		node, err := machines.AddNode(ctx, name, map[string]string{"node-role.kubernetes.io/control-plane": ""})
		if err != nil {
			return err
		}
		if err := node.RunKubeadm(ctx); err != nil {
			return err
		}
		nodes = append(nodes, node)
	}
	if err := standin.RunEtcd(ctx, plane.Dir, nodes...); err != nil {
		return err
	}
	machines.RunMemberAgents(ctx, plane.AgentStarter(planeguard))
	say("Installing planeguard, and running the operator with this PlaneGuard:\n\n" + strings.TrimSpace(planeGuard))
	if err := plane.InstallOpenShiftCRDs(ctx, cluster.ClusterOperatorCRD, cluster.InfrastructureCRD); err != nil {
		return err
	}
	err = errors.Join(plane.SetTopology(ctx, "HighlyAvailable"), plane.Install(ctx, planeguard, "--image", image),
		plane.Apply(ctx, planeGuard))
	if err != nil {
		return err
	}
	operator, err := plane.StartOperator(ctx, planeguard, image)
	if err != nil {
		return err
	}
	for _, condition := range []string{"Protected", "DrainAllowed", "Progressing=false", cluster.EvictionsChecked} {
		if err := await(ctx, plane.Cluster, condition); err != nil {
			return fmt.Errorf("%w\n%s", err, operator.Log(20))
		}
	}
	return nil
}

func showRoll(ctx context.Context, c *cluster.Cluster, planeguard string) error {
	say("One command goes through the members, etcd's leader last, and waits until each is back")
	const args = "roll --name demo --drain --reboot=false -- echo Patching {node}"
	if err := showMaintenance(ctx, c.Maintenance(planeguard), 0, args); err != nil {
		return err
	}
	say("The cluster has recorded that, so a second run has nothing to do")
	return showMaintenance(ctx, c.Maintenance(planeguard), 0, args)
}

func showMaintenance(ctx context.Context, m cluster.Maintenance, exitCode int, args string) error {
	fmt.Println("\n$ planeguard maintenance", args)
	command := m.Command(ctx, strings.Fields(args)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stdout
	err := command.Run()
	return cluster.Expect(command.ProcessState.ExitCode() == exitCode, "want exit code %d: %v", exitCode, err)
}

func showDrains(ctx context.Context, c *cluster.Cluster, planeguard string) error {
	if _, err := show(ctx, c, "get pods,pdb -n kube-system -l planeguard.dev/guard"); err != nil {
		return err
	}
	say("The first drain completes")
	if _, err := show(ctx, c, "drain m1 --ignore-daemonsets --timeout=60s"); err != nil {
		return err
	}
	say("The second is refused")
	out, err := show(ctx, c, "drain m2 --ignore-daemonsets --timeout=4s")
	if err == nil || !strings.Contains(out, "disruption budget") {
		return errors.New("the second drain was not refused by the budget")
	}
	if err := await(ctx, c, "DrainAllowed=false"); err != nil {
		return err
	}
	fmt.Println("\n$ planeguard status")
	status := exec.CommandContext(ctx, planeguard, "status", "--kubeconfig", c.Kubeconfig)
	status.Stdout, status.Stderr = os.Stdout, os.Stderr
	if err := status.Run(); err != nil {
		return err
	}
	say("A drain is not a fault, as the conditions of ClusterOperator planeguard show")
	out, err = c.Kubectl(ctx, "get", "clusteroperator", "planeguard", "-o", conditionsTable)
	fmt.Print("\n", out)
	return err
}

func showLock(ctx context.Context, c *cluster.Cluster, planeguard string) error {
	maintenance := func(exitCode int, args string) error {
		return showMaintenance(ctx, c.Maintenance(planeguard), exitCode, args)
	}
	say("A reboot or an upgrade that does not drain takes a lock, which waits for the drained member to be back")
	if _, err := show(ctx, c, "uncordon m1 m2"); err != nil {
		return err
	}
	if err := maintenance(0, "begin m2 --owner alice --reason firmware --timeout 2m"); err != nil {
		return err
	}
	say("Until that member is back, no other can be locked or drained")
	if err := errors.Join(maintenance(1, "begin m3 --owner bob"), maintenance(0, "list")); err != nil {
		return err
	}
	if out, err := show(ctx, c, "drain m3 --ignore-daemonsets --timeout=4s"); err == nil || !strings.Contains(out, "by alice") {
		return errors.New("the drain was not refused for the lock")
	}
	_, err := show(ctx, c, "uncordon m3")
	return errors.Join(err, maintenance(0, "end m2 --owner alice --timeout 2m"))
}

func await(ctx context.Context, c *cluster.Cluster, condition string) error {
	_, err := c.Kubectl(ctx, "wait", "planeguard/cluster", "--for=condition="+condition, "--timeout=2m")
	return err
}

func show(ctx context.Context, c *cluster.Cluster, command string) (string, error) {
	fmt.Println("\n$ kubectl", command)
	out, err := c.Kubectl(ctx, strings.Fields(command)...)
	fmt.Print(out)
	return out, err
}

func say(text string) { fmt.Println("\n==>", text) }
