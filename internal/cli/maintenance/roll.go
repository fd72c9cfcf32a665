package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/roll"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// startPatience outlasts a restart of the API server, and still tells soon of a wrong kubeconfig.
const startPatience = 30 * time.Second

func (r *roller) say(format string, args ...any) {
	fmt.Fprintln(r.stderr, message.Clip(fmt.Sprintf(format, args...)))
}

// start checks what was asked for against the record and the members, and says what is already done.
func (r *roller) start(ctx context.Context) (nodes []roll.Node, _ error) {
	if err := r.retry(ctx, startPatience, func(ctx context.Context) (err error) {
		nodes, err = r.readNodes(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	command := kube.Digest(kube.JSON(append([]string{r.selector.String()}, r.command...)))
	switch {
	case r.roll.Command == "" || r.roll.Command == command:
	case r.roll.IsFinished():
		return nil, fmt.Errorf("roll %s has been finished with another command or selector; give a new --name", r.name)
	default:
		r.say("Roll %s was begun with another command or selector. This one is only for the members that are left.",
			r.name)
		for i := range r.roll.Members {
			r.roll.Members[i].RebootsFrom = nil
		}
	}
	r.roll.Command = command
	for _, m := range r.roll.Members {
		if m.Step == roll.Done {
			r.say("%s: already done, at %s.", m.Node, m.Since.UTC().Format(time.RFC3339))
		}
	}
	if r.roll.IsFinished() {
		for _, n := range kube.Filter(nodes, func(n roll.Node) bool { return r.roll.Find(n.UID) == nil }) {
			r.say("%s: has joined since, and is no part of this roll.", n.Name)
		}
		return nodes, nil
	}
	r.follow(nodes)
	for _, name := range r.skipped {
		if !slices.ContainsFunc(r.roll.Members, func(m roll.Member) bool { return m.Node == name }) {
			return nil, fmt.Errorf("--skip %s names no member of this roll", name)
		}
	}
	return nodes, nil
}

// follow says how the members have changed since the roll began.
func (r *roller) follow(nodes []roll.Node) {
	isNew := len(r.roll.Members) == 0
	added, dropped := r.roll.Follow(nodes)
	for _, name := range dropped {
		r.say("%s: is no longer among the members, and is left out.", name)
	}
	for _, name := range added {
		if !isNew {
			r.say("%s: is a new Node, and gets the command too.", name)
		}
	}
}

// readReportingGuards fails while a guard's status lacks its members, as it does when the operator has just started.
func (r *roller) readReportingGuards(ctx context.Context) ([]guard, error) {
	guards, err := r.readGuards(ctx)
	for _, g := range guards {
		if g.selectors != nil && len(g.reported.Members) == 0 && (g.hasBudget || g.reported.Name == "") {
			return nil, fmt.Errorf("guard %s has yet to report its members; check that the operator runs and is "+
				"Managed", g.name)
		}
	}
	return guards, err
}

// readNodes returns the members of every guard that the selector takes. It is an error if there are none.
func (r *roller) readNodes(ctx context.Context) (nodes []roll.Node, _ error) {
	guards, err := r.readReportingGuards(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, g := range guards {
		names = append(names, kube.Map(g.reported.Members, func(m v1alpha1.MemberStatus) string { return m.Node })...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		node, err := kube.Get(ctx, r.Kube.CoreV1().Nodes().Get, name)
		if err != nil {
			return nil, err
		} else if node != nil && r.selector.Matches(labels.Set(node.Labels)) {
			nodes = append(nodes, describeNode(node, guards))
		}
	}
	switch {
	case len(names) == 0:
		return nil, errors.New("no guard has any member; planeguard status says why")
	case len(nodes) == 0:
		return nil, turn.RefusedError{Why: fmt.Sprintf("--selector %q takes none of the members", r.selectorText)}
	}
	return nodes, nil
}

func describeNode(node *corev1.Node, guards []guard) roll.Node {
	n := roll.Node{Name: node.Name, UID: node.UID, Down: !kube.IsNodeReady(node), Cordoned: node.Spec.Unschedulable}
	for _, g := range guards {
		addReported(&n, g.reported)
	}
	return n
}

func addReported(n *roll.Node, reported v1alpha1.GuardStatus) {
	for _, m := range reported.Members {
		if m.Node == n.Name {
			isDown := m.State == string(rule.Down)
			n.Down, n.Out = n.Down || isDown, n.Out || !m.Healthy && !isDown
		}
	}
	for _, operand := range reported.Operands { // A member that has a turn is never in the state Down.
		n.Down = n.Down || operand.Node == n.Name && (operand.Healthy == nil || !*operand.Healthy)
	}
	if reported.Etcd != nil {
		leads := func(m v1alpha1.EtcdMemberStatus) bool { return m.Leader && m.Node == n.Name }
		n.Leader = n.Leader || slices.ContainsFunc(reported.Etcd.Members, leads)
	}
}

func (r *roller) printPlan(ctx context.Context, nodes []roll.Node) error {
	for _, m := range r.roll.Remaining(nodes) {
		n := m.Among(nodes)
		switch {
		case slices.Contains(r.skipped, m.Node):
			r.say("%s: would be skipped.", m.Node)
			continue
		case m.Step == roll.Returning:
			r.say("%s: would be waited for, until it is back.", m.Node)
			continue
		case m.IsUnderWay():
			r.say("%s: an earlier run has left it at the step %s.", m.Node, m.Step)
		case n.Down:
			r.say("%s: is down.", m.Node)
		case n.Leader:
			r.say("%s: runs etcd's leader.", m.Node)
		}
		if r.drains {
			pods, err := r.podsToEvict(ctx, m.Node)
			if err != nil {
				return err
			}
			r.say("%s: would be drained of %d pods.", m.Node, len(pods))
		}
		r.say("%s: would run, in its turn: %s", m.Node, describeCommand(r.commandFor(m.Node)))
	}
	return nil
}

// goThrough chooses anew after each member, since another may have failed, or have become the leader.
func (r *roller) goThrough(ctx context.Context) error {
	for {
		var nodes []roll.Node
		if err := r.retry(ctx, r.timeout, func(ctx context.Context) (err error) {
			r.FindServers(ctx)
			nodes, err = r.readNodes(ctx)
			return err
		}); err != nil {
			return err
		}
		r.follow(nodes)
		r.display.show(r.roll)
		remaining := r.roll.Remaining(nodes)
		if len(remaining) == 0 { // The last that was left is no member any more.
			return r.retry(ctx, r.timeout, func(ctx context.Context) error { return r.store.Save(ctx, r.roll) })
		}
		err := r.take(ctx, r.roll.Find(remaining[0].UID))
		if r.roll.IsFinished() || err != nil && !errors.Is(err, errOtherIsNext) {
			return err
		}
	}
}

// save records the member's step. It still tries for a moment after a signal, so that no outcome is lost.
func (r *roller) save(ctx context.Context, m *roll.Member, step roll.Step, note string) error {
	m.Step, m.Message, m.Since = step, message.Clip(note), metav1.Now()
	r.display.show(r.roll)
	write := func(ctx context.Context) error { return r.store.Save(ctx, r.roll) }
	err := r.retry(ctx, r.timeout, write)
	if err != nil && ctx.Err() != nil {
		err = r.retry(context.WithoutCancel(ctx), giveBackPatience, write)
	}
	if err != nil {
		return fmt.Errorf("recording that %s is at the step %s: %w", m.Node, step, err)
	}
	return nil
}
