package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
	"github.com/planeguard/planeguard/internal/roll"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// componentLabel names the program of a static pod, under kubeadm and RKE2.
const componentLabel = "component"

// addMachines adds one for each of the report's Nodes.
func (c *reader) addMachines(
	ctx context.Context, report *Report, nodes map[string]*corev1.Node, guards []v1alpha1.GuardStatus,
) error {
	selector := fmt.Sprintf("%s in (%s,%s)", componentLabel, protocol.APIServer, protocol.Etcd)
	pods, err := c.Kube.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: selector})
	for _, listed := range report.Nodes {
		info := nodes[listed.Node].Status.NodeInfo
		machine := Machine{
			Node: listed.Node, Kubelet: info.KubeletVersion, Runtime: info.ContainerRuntimeVersion,
			Kernel: info.KernelVersion, OS: info.OSImage, RebootUnit: Unknown,
			APIServer: imageTag(pods.Items, listed.Node, protocol.APIServer),
			Etcd:      imageTag(pods.Items, listed.Node, protocol.Etcd),
		}
		for _, g := range guards {
			for _, m := range g.Members {
				if m.Node == listed.Node && m.RebootUnit != nil && machine.RebootUnit != Yes {
					machine.RebootUnit = map[bool]Answer{true: Yes, false: No}[*m.RebootUnit]
					machine.RebootProblem = m.RebootProblem
				}
			}
		}
		if machine.RebootProblem != "" {
			report.Warnings = append(report.Warnings,
				fmt.Sprintf("A reboot of %s cannot wait for its turn: %s", machine.Node, machine.RebootProblem))
		}
		report.Machines = append(report.Machines, machine)
	}
	return err
}

// imageTag returns that of the component's static pod on the node, or "".
func imageTag(pods []corev1.Pod, node, component string) string {
	for _, pod := range pods {
		if pod.Spec.NodeName == node && pod.Labels[componentLabel] == component && kube.IsMirrorPod(&pod) {
			image, _ := reference.Parse(pod.Spec.Containers[0].Image) // One that is invalid has no tag.
			if tagged, isTagged := image.(reference.Tagged); isTagged {
				return tagged.Tag()
			}
		}
	}
	return ""
}

func (p *page) machines(machines []Machine) {
	p.section("NODE REBOOT-UNIT KUBELET API-SERVER ETCD RUNTIME KERNEL OS", len(machines))
	for _, m := range machines {
		unit := cell{string(m.RebootUnit), yellow}
		if m.RebootProblem != "" {
			unit = cell{"ineffective", red}
		} else if m.RebootUnit == Yes {
			unit.colour = green
		}
		versions := kube.Map([]string{m.Kubelet, m.APIServer, m.Etcd, m.Runtime, m.Kernel, m.OS}, orDash)
		p.row(slices.Concat([]cell{plain(m.Node), unit}, versions)...)
	}
}

// RollText returns the table of one roll.
func RollText(r roll.Roll) string {
	var p page
	p.roll(r)
	return p.String()
}

func (p *page) roll(r roll.Roll) {
	p.row(plain(fmt.Sprintf("Roll %s: %d of %d members done, last run by %s", r.Name, r.CountDone(), len(r.Members),
		r.RunBy)))
	p.header("NODE STEP AGE NOTE")
	for _, m := range r.Members {
		var age string
		if !m.Since.IsZero() {
			age = duration.HumanDuration(max(time.Since(m.Since.Time), 0))
		}
		step := cell{string(m.Step), map[roll.Step]int{roll.Done: green, roll.Failed: red}[m.Step]}
		p.row(plain(m.Node), step, orDash(age), plain(m.Message))
	}
}
