package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/cli/connection"
	guardreport "github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/roll"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// readReport returns the whole report. If the pools, events or guests cannot be read, it has a warning in their place.
func (c *reader) readReport(ctx context.Context) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, connection.ReadTimeout)
	defer cancel()
	nodeList, err := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Report{}, fmt.Errorf("listing Nodes: %w", err)
	}
	s, err := c.observe(ctx, "")
	if err != nil {
		return Report{}, err
	}
	status := s.planeGuard.Status
	report := Report{
		Operator: Operator{Current: s.problem == "", Problem: s.problem, Version: status.Version},
		// An empty list is [] in JSON, and not null.
		Nodes: []Drain{}, Guards: []Guard{}, Addresses: []Address{}, ServicePools: []ServicePool{},
		Cleanup: []CleanupNode{}, Guests: []Guest{}, Locks: []Lock{}, Warnings: []string{},
		Machines: []Machine{}, Rolls: []roll.Roll{},
	}
	degraded := v1helpers.FindOperatorCondition(status.Conditions, operatorv1.OperatorStatusTypeDegraded)
	if degraded != nil && degraded.Status == operatorv1.ConditionTrue {
		report.Warnings = strings.Split(degraded.Message, "\n")
	}
	for _, c := range status.Conditions {
		warns := strings.HasSuffix(c.Type, guardreport.EtcdHasSpace) ||
			strings.HasSuffix(c.Type, guardreport.CertificatesLast)
		if warns && c.Status == operatorv1.ConditionFalse {
			report.Warnings = append(report.Warnings, strings.Split(c.Message, "\n")...)
		}
	}
	nodes := map[string]*corev1.Node{}
	for _, node := range nodeList.Items {
		nodes[node.Name] = &node
		if kube.RunsControlPlaneOrEtcd(&node) || s.isMember(node.Name) {
			report.Nodes = append(report.Nodes, s.canDrain(&node))
		}
	}
	for _, guard := range status.Guards {
		report.addGuard(guard, s.pods, nodes)
		if guard.Etcd != nil && s.problem != "" {
			c.addLoggedAlarms(ctx, &report)
		}
	}

	warn := func(section string, err error) {
		report.Warnings = append(report.Warnings, section+": "+c.Explain(err))
	}
	if err := c.addMachines(ctx, &report, nodes, status.Guards); err != nil {
		warn("versions", err)
	}
	rolls, err := roll.Unfinished(ctx, c.Kube.CoreV1().ConfigMaps(c.Namespace))
	if report.Rolls = append(report.Rolls, rolls...); err != nil {
		warn("rolls", err)
	}
	// A guest cluster has none of our CRDs, and that is no fault.
	if pools, err := c.PlaneGuard.VirtualIPPools("").List(ctx, metav1.ListOptions{}); err == nil {
		report.addPools(pools.Items)
	} else if !c.IsMissingCRD(ctx, err, "virtualippools") {
		warn("addresses", err)
	}
	ofVirtualIPs := metav1.ListOptions{LabelSelector: protocol.Label}
	if pods, err := c.Kube.CoreV1().Pods(protocol.StaticNamespace).List(ctx, ofVirtualIPs); err == nil {
		report.addStaticPods(pods.Items)
	} else {
		warn("static pods' addresses", err)
	}
	fromCleanup := metav1.ListOptions{FieldSelector: "source=" + kube.NodeCleanupAccount}
	if events, err := c.Kube.CoreV1().Events(metav1.NamespaceDefault).List(ctx, fromCleanup); err == nil {
		report.addCleanup(events.Items, nodes)
	} else {
		warn("node cleanup", err)
	}
	if guests, err := c.PlaneGuard.GuestClusters("").List(ctx, metav1.ListOptions{}); err == nil {
		report.addGuests(guests.Items)
	} else if !c.IsMissingCRD(ctx, err, "guestclusters") {
		warn("guests", err)
	}
	return report, ctx.Err()
}

func (r *Report) addGuard(status v1alpha1.GuardStatus, pods map[string][]corev1.Pod, nodes map[string]*corev1.Node) {
	g := Guard{Name: status.Name, Namespace: status.Namespace, MinAvailable: status.MinAvailable, Members: []Member{}}
	for _, m := range status.Members {
		member := Member{
			Node: m.Node, State: m.State, Guarded: m.Guarded, Healthy: m.Healthy, Cordoned: m.Cordoned,
			Message: m.Message, Operands: map[string]Health{},
		}
		for _, pod := range pods[m.Node] {
			if pod.Namespace == status.Namespace && pod.Labels[guard.NameLabel] == status.Name {
				member.Operands = operandsOf(&pod, nodes[m.Node])
			}
		}
		if byAgent := reportedOperands(status.Operands, m.Node); len(byAgent) > 0 {
			member.Operands = byAgent
		}
		g.Members = append(g.Members, member)
	}
	g.Etcd, g.Unverified, g.Unchecked = etcdOf(status.Etcd), status.Unverified, status.Unchecked
	g.Certificates = status.Certificates
	for _, l := range status.Locks {
		r.Locks = append(r.Locks, Lock{Guard: status.Name, LockStatus: l})
	}
	r.Guards = append(r.Guards, g)
}

// reportedOperands returns what the member's agent says of them.
func reportedOperands(all []v1alpha1.OperandStatus, node string) map[string]Health {
	operands := map[string]Health{}
	for _, operand := range all {
		switch {
		case operand.Node != node:
		case operand.Healthy == nil:
			operands[operand.Name] = HealthUnknown
		case *operand.Healthy:
			operands[operand.Name] = Up
		default:
			operands[operand.Name] = Down
		}
	}
	return operands
}

// operandsOf reads the guard pod of a member with no agent, which has one container for each operand.
func operandsOf(pod *corev1.Pod, node *corev1.Node) map[string]Health {
	containers := pod.Status.ContainerStatuses
	allReady := !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready })
	// When a kubelet dies, its containers still read as ready. Only the pod itself is then marked as not Ready.
	overruled := allReady && !kube.IsPodReady(pod)
	operands := map[string]Health{}
	for _, container := range containers {
		switch {
		case node == nil || !kube.IsNodeReady(node) || overruled || container.State.Running == nil:
			operands[container.Name] = HealthUnknown
		case container.Ready:
			operands[container.Name] = Up
		default:
			operands[container.Name] = Down
		}
	}
	return operands
}

func (r *Report) addPools(pools []v1alpha1.VirtualIPPool) {
	for _, pool := range pools {
		row := Address{Pool: pool.Namespace + "/" + pool.Name}
		row.Problem = messageIf(pool.Status.Conditions, v1alpha1.PoolReady, metav1.ConditionFalse)
		if services := pool.Status.Services; services != nil {
			r.ServicePools = append(r.ServicePools, ServicePool{row.Pool, *services, row.Problem})
		} else if len(pool.Status.Addresses) == 0 {
			r.Addresses = append(r.Addresses, row)
		}
		for _, address := range pool.Status.Addresses {
			row.Address, row.Holder, row.PreferredNode = address.Address, address.Holder, address.PreferredNode
			r.Addresses = append(r.Addresses, row)
		}
	}
}

// addStaticPods follows addPools, and adds the addresses that no pool has reported on.
func (r *Report) addStaticPods(pods []corev1.Pod) {
	for _, pod := range pods {
		config, err := protocol.Decode(pod.Annotations[protocol.StaticAnnotation])
		if err != nil || !kube.IsMirrorPod(&pod) {
			continue
		}
		name := pod.Labels[protocol.Label]
		for _, address := range config.Addresses {
			row := Address{Address: address.IP.String(), StaticPod: name}
			row.Problem = fmt.Sprintf("It is not monitored, and does not move before maintenance; "+
				"if this lasts, add a pool with staticPod: %s", name)
			if !slices.ContainsFunc(r.Addresses, func(listed Address) bool { return listed.Address == row.Address }) {
				r.Addresses = append(r.Addresses, row)
			}
		}
	}
}

// addCleanup adds the last event of each unready Node, because a cloud controller manager writes no status.
func (r *Report) addCleanup(events []corev1.Event, nodes map[string]*corev1.Node) {
	latest := map[string]corev1.Event{}
	// The events are in the order of their names, which end in the time of creation. So the later one wins a tie.
	for _, event := range events {
		node := nodes[event.InvolvedObject.Name]
		isUnready := node != nil && node.UID == event.InvolvedObject.UID && !kube.IsNodeReady(node)
		if isUnready && !latest[node.Name].LastTimestamp.After(event.LastTimestamp.Time) {
			latest[node.Name] = event
		}
	}
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		event := latest[name]
		blocked := nodelifecycle.Reason(event.Reason).HoldsBack()
		row := CleanupNode{Node: name, Reason: event.Reason, HeldBack: blocked, Message: event.Message}
		r.Cleanup = append(r.Cleanup, row)
	}
}

func (r *Report) addGuests(guests []v1alpha1.GuestCluster) {
	for _, resource := range guests {
		status := resource.Status
		guest := Guest{
			Name: resource.Namespace + "/" + resource.Name, Phase: string(status.Phase),
			OmittedNodes: status.OmittedNodes,
			Reachable:    meta.IsStatusConditionTrue(status.Conditions, v1alpha1.GuestReachable),
			Message: cmp.Or(
				messageIf(status.Conditions, v1alpha1.GuestPaused, metav1.ConditionTrue),
				messageIf(status.Conditions, v1alpha1.GuestDeleting, metav1.ConditionTrue),
				messageIf(status.Conditions, v1alpha1.GuestInfrastructureReady, metav1.ConditionFalse),
				messageIf(status.Conditions, v1alpha1.GuestKubeconfigValid, metav1.ConditionFalse),
				messageIf(status.Conditions, v1alpha1.GuestReachable, metav1.ConditionFalse)),
		}
		if endpoint := status.ControlPlaneEndpoint; endpoint != nil {
			guest.Endpoint = net.JoinHostPort(endpoint.Host, fmt.Sprint(endpoint.Port))
		}
		r.Guests = append(r.Guests, guest)
		for _, node := range status.Nodes {
			r.Cleanup = append(r.Cleanup, CleanupNode{
				Guest: guest.Name, Node: node.Name, Reason: node.Reason, HeldBack: node.HeldBack, Message: node.Message,
			})
		}
	}
}

// messageIf returns a condition's message, to show to the user, if the condition has this status.
func messageIf(conditions []metav1.Condition, name string, status metav1.ConditionStatus) string {
	return kube.Find(conditions, func(c metav1.Condition) bool { return c.Type == name && c.Status == status }).Message
}
