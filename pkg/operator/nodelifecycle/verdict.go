package nodelifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

// defaultLeaseSeconds is the kubelet's.
const defaultLeaseSeconds = 40

// evidence is what has been learned of a Node in one spell. All its times are on the controller's clock.
type evidence struct {
	spell   spell
	answer  answer
	askedAt time.Time
	// goneSince is zero unless the last answer was Gone, and the Lease could be read.
	goneSince time.Time
	lease     leaseEvidence
	// deleted is whether this controller has deleted the Node.
	deleted bool
}

// leaseEvidence is gathered only while the machine is gone.
type leaseEvidence struct {
	err      error
	renewal  time.Time
	duration time.Duration
	// unchangedSince is when this renewal was first seen, and renewed is whether an earlier one was seen too.
	unchangedSince time.Time
	renewed        bool
}

// noted adds an answer. Any but Gone starts the confirmation afresh.
func (e evidence) noted(a answer, now time.Time) evidence {
	if a.state != Gone {
		return evidence{spell: e.spell, answer: a, askedAt: now}
	}
	e.answer, e.askedAt, e.goneSince = a, now, cmp.Or(e.goneSince, now)
	return e
}

// withLease adds a reading of the Lease, which is nil if there is none. While that fails a kubelet may be unable to
// renew it, so the confirmation starts afresh.
func (e evidence) withLease(lease *coordinationv1.Lease, err error, now time.Time) evidence {
	if e.lease = e.lease.noted(lease, err, now); err != nil {
		e.goneSince = time.Time{}
	}
	return e
}

func (l leaseEvidence) noted(lease *coordinationv1.Lease, err error, now time.Time) leaseEvidence {
	if l.err = err; err != nil || lease == nil || lease.Spec.RenewTime == nil {
		return l
	}
	if renewal := lease.Spec.RenewTime.Time; !renewal.Equal(l.renewal) {
		l.renewed, l.renewal, l.unchangedSince = !l.renewal.IsZero(), renewal, now
	}
	l.duration = time.Duration(cmp.Or(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0), defaultLeaseSeconds)) * time.Second
	return l
}

// lapsesAt returns when the Lease counts as stopped if it does not change. A node's own clock may be wrong, so
// its timestamp is believed only where Kubernetes, which goes by its own clock, has also lost the node.
func (l leaseEvidence) lapsesAt(ready corev1.ConditionStatus) time.Time {
	if ready == corev1.ConditionUnknown && !l.renewed && l.renewal.Before(l.unchangedSince) {
		return l.renewal.Add(l.duration)
	}
	return l.unchangedSince.Add(l.duration)
}

// verdict is why a Node stays. The zero verdict means that nothing about the Node itself stands in the way.
type verdict struct {
	reason  Reason
	message string
	// until is when the verdict runs out, if it does.
	until time.Time
}

func because(reason Reason, format string, args ...any) verdict {
	return verdict{reason: reason, message: message.Clip(fmt.Sprintf(format, args...))}
}

func (v verdict) lasting(until time.Time) verdict {
	v.until = until
	return v
}

// judge is the checklist for a Node that is not Ready. It is a pure function.
func judge(config Config, node *corev1.Node, e evidence, now time.Time) verdict {
	oldEnough := node.CreationTimestamp.Add(config.MinimumNodeAge)
	confirmed, lapsed := e.goneSince.Add(config.ConfirmFor), e.lease.lapsesAt(e.spell.status)
	if e.lease.renewed {
		confirmed = slices.MaxFunc([]time.Time{confirmed, e.lease.unchangedSince.Add(config.ConfirmFor)}, time.Time.Compare)
	}
	switch {
	case node.DeletionTimestamp != nil:
		return because(ReasonDeleting, "It is deleted, and waits for its finalizers")
	case e.answer.state == Present:
		return because(ReasonMachinePresent, "Its machine exists")
	case e.answer.state == Stopped:
		return because(ReasonMachineStopped, "Its machine is stopped, and may come back")
	case e.answer.state == NotMine && node.Spec.ProviderID == "":
		return because(ReasonNotMine, "It has no provider ID, and is not matched by name")
	case e.answer.state == NotMine:
		return because(ReasonNotMine, "Its provider ID is not one of this provider's")
	case e.answer.state != Gone:
		return because(ReasonProviderFailing, "The provider cannot tell whether its machine exists: %v", e.answer.err)
	case e.lease.err != nil:
		return because(ReasonRequestFailing, "Its Lease cannot be read: %s", describe(e.lease.err))
	case e.lease.renewed && now.Before(lapsed):
		return because(ReasonLeaseRenewing, "The provider says that its machine is gone, but its kubelet is renewing its Lease").lasting(lapsed)
	case optedOut(node):
		return because(ReasonOptedOut, "Its machine is gone, but it has the annotation %s, with a value other than %s", Annotation, Override)
	case kube.IsControlPlane(node) && !config.ControlPlane:
		return because(ReasonControlPlane, "Its machine is gone, but control-plane Nodes are deleted only by opt-in")
	case now.Before(oldEnough):
		return because(ReasonTooYoung, "Its machine seems gone, but the Node is less than %s old", config.MinimumNodeAge).lasting(oldEnough)
	case now.Before(confirmed):
		return because(ReasonConfirming, "Its machine is gone, which must stay so for %s", config.ConfirmFor).lasting(confirmed)
	case now.Before(lapsed):
		return because(ReasonConfirming, "Its machine is gone, and its Lease has yet to run out").lasting(lapsed)
	}
	return verdict{}
}
