package guard

import (
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
)

// memory is what a loop carries from one sync to the next. Losing it can only make the controller wait longer.
type memory struct {
	// operandTimers has one for each optional operand that has gone from every member.
	operandTimers controller.Timers
	// agentTimers are those of findAgents.
	agentTimers controller.Timers
	// timers are those of planner.waits.
	timers  controller.Timers
	members map[string]memberMemory
	// rollingOut is taken from the Progressing condition in the first sync.
	rollingOut bool
	// daemonSet is the agent's, which depends only on the config. upToDateDaemonSet is the cached one, if that has been
	// found to match. Both are read-only.
	daemonSet, upToDateDaemonSet *appsv1.DaemonSet
}

type memberMemory struct {
	// refusal is admission's last answer to the member's guard, and refusals is how many came in a row.
	refusal  error
	refusals int
	// timesMarked is how often the guard has been marked not Ready since the member went down.
	timesMarked int
	rendered    renderedGuard
}

// renderedGuard is a read-only guard with all that it was rendered from, apart from the config.
type renderedGuard struct {
	pod       *corev1.Pod
	nodeUID   types.UID
	targets   map[string]target
	usesAgent bool
}

// updated renders the guard again only if it would differ, since that is the dearest part of a sync.
func (r renderedGuard) updated(config Config, m *member, useAgent bool) renderedGuard {
	if r.pod != nil && r.nodeUID == m.node.UID && r.usesAgent == useAgent && maps.Equal(r.targets, m.targets) {
		return r
	}
	r = renderedGuard{nodeUID: m.node.UID, targets: m.targets, usesAgent: useAgent}
	if useAgent {
		r.pod = renderAgentGuard(config, m.node)
	} else {
		r.pod = renderPod(config, m.node, m.targets)
	}
	return r
}

// after returns the memory once an action has been carried out, or refused by admission.
func (m memory) after(a action, refusal error) memory {
	if a.member == nil || a.kind == grantLock {
		return m
	}
	remembered := m.members[a.member.name]
	switch {
	case refusal != nil:
		remembered.refusal = refusal
		remembered.refusals++
	case a.kind == markNotReady:
		remembered.timesMarked++
	default:
		remembered.refusal, remembered.refusals = nil, 0
	}
	m.members = maps.Clone(m.members)
	m.members[a.member.name] = remembered
	return m
}

const (
	// dropOperandAfter is how long an optional operand must be gone from every member. A kubelet restores a
	// deleted mirror pod within a minute.
	dropOperandAfter = 2 * time.Minute
	// unreachableAfter is how long no operand may answer before the fault is taken for the controller's own.
	// It outlasts an etcd election, which silences every API server for a moment.
	unreachableAfter = 10 * time.Second
	// staleStatusAfter is how long the budget's status may count a guard that is no longer Ready. A working controller
	// manager needs milliseconds; one that died with the member needs 15 s or more to be replaced.
	staleStatusAfter = 300 * time.Millisecond
	// markAfter is how long the controller's probe must fail before it overrules the kubelet, unless a drain is
	// waiting. A hold ends as soon as the probe passes, but a kubelet takes up to 10 s to report Ready again.
	markAfter = 10 * time.Second
	// grantAfter is how long a member must have been down before the controller lets it be drained past the budget.
	// It outlasts an election, in which every member's etcd fails for a moment.
	grantAfter = 3 * time.Second
	// retryRefusalAfter spaces out requests that admission has refused. No event says when it would accept them.
	retryRefusalAfter = 5 * time.Second
	// replaceFailedAfter keeps a kubelet that rejects every guard from causing a tight loop.
	replaceFailedAfter = 5 * time.Second
)

// waits lists everything that is true now, and that matters only once it has lasted.
func (p *planner) waits() controller.Waits {
	waits := controller.Waits{}
	waitIf := func(isTrue bool, key string, wait time.Duration) {
		if isTrue {
			waits[key] = wait
		}
	}
	waitIf(p.statusOvercounts(), "staleStatus", staleStatusAfter)
	for operand := range p.unanswered {
		waits["unreachable/"+operand] = unreachableAfter
	}
	for _, l := range p.locks {
		waitIf(l.Pending(), requestTimer(l), lock.RequestLifetime)
		waitIf(l.Phase == lock.Preparing, "preparing/"+l.Node, lock.MaxPreparation)
	}
	for _, m := range p.members {
		if m.refusal != nil {
			waits[m.refusalTimer()] = retryRefusalAfter
		}
		waitIf(m.probeFailure != "", "probeFailing/"+m.name, markAfter)
		waitIf(p.drainCostsNothing(m), "costsNothing/"+m.name, grantAfter)
		if m.hasGuard() {
			waits[m.guardTimer("exists")] = replaceFailedAfter
			if m.healthy() && !awaitsRestart(m.guard) {
				waits[m.stableTimer()] = p.config.MinReady
			} else if m.isBack() {
				waits["back/"+m.stableTimer()] = p.config.MinReady
			}
			newProbeMayCure := m.needsRepair() && !p.gapIsHarmless(m) && m.probeChanges()
			waitIf(newProbeMayCure, m.guardTimer("unready"), p.config.MinReady)
		}
	}
	return waits
}

// guardTimer starts again with each new guard pod.
func (m *member) guardTimer(name string) string { return name + "/" + string(m.guard.UID) }

// refusalTimer starts again with each refusal.
func (m *member) refusalTimer() string { return fmt.Sprint("refused/", m.name, "/", m.refusals) }

// stableTimer starts again with any change of readiness or restart, even one that no sync saw. A cordon starts it
// again too, which gives a drain that is retrying the first claim on the budget.
func (m *member) stableTimer() string {
	readySince := kube.PodCondition(m.guard, corev1.PodReady).LastTransitionTime.Unix()
	runs := strings.Join(kube.Map(m.guard.Status.ContainerStatuses, containerRun), ",")
	return fmt.Sprint(m.guardTimer("stable"), "/", readySince, runs, m.cordoned)
}
