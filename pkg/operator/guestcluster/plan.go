package guestcluster

import (
	"time"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// If something keeps removing the owner reference, it is put back adoptionBurst times without delay, and from
	// then on once in adoptionPeriods poll periods.
	adoptionBurst   = 20
	adoptionPeriods = 6
	// cacheDelay is about how long a write takes to reach the caches.
	cacheDelay = 100 * time.Millisecond
)

// action is the one write that a sync makes, besides the status. Its value can follow "cannot" in a message.
type action string

const (
	actionNone            action = ""
	actionAddFinalizer    action = "add the finalizer"
	actionAdopt           action = "adopt the infrastructure"
	actionDelete          action = "delete the infrastructure"
	actionOrphan          action = "orphan the infrastructure"
	actionRemoveFinalizer action = "remove the finalizer"
)

// memory is what one sync of a guest passes on to the next.
type memory struct {
	// adoptionsUntil moves forward by one interval with each adoption. None is made while it is a burst ahead of now.
	adoptionsUntil time.Time
}

// plan is what is wanted for one guest.
type plan struct {
	runWorker bool
	// watch is the infrastructure to watch, or nil.
	watch  *v1alpha1.InfrastructureReference
	action action
	// deletesServices is whether the guest's Services on the host are deleted before the action.
	deletesServices bool
	// record must be in the status before the object is adopted, so that deletion knows of it after a crash.
	record *v1alpha1.InfrastructureRecord
	// blocked is why the adoption or the release cannot go on.
	blocked conditions.Finding
	// memory is kept only if the action succeeds.
	memory       memory
	requeueAfter time.Duration
}

func decide(config Config, s snapshot, last memory, now time.Time) plan {
	if s.guest == nil {
		return plan{}
	} else if s.unmanaged() {
		// A conditional can be undecided for a moment only, and then no event comes when it has decided.
		return plan{requeueAfter: config.PollPeriod}
	}
	p := plan{watch: s.infrastructureRef(), record: s.guest.Status.Infrastructure, memory: last}
	// An outdated worker is stopped. Its end brings another sync, which starts the next.
	p.runWorker = s.wantsWorker() && !s.workerOutdated()
	switch {
	case s.releasing() && !s.hasFinalizer():
		p.blocked = conditions.Found("Finished", "Deletion waits only for the finalizers %v", s.guest.Finalizers)
		return p
	case s.releasing():
		p.action, p.blocked = decideRelease(s)
		// A guest may outlive its GuestCluster, but not the infrastructure that has its API's address.
		isGone := s.infrastructureRef() != nil && s.object == nil && s.objectErr == nil && !s.orphans()
		p.deletesServices = p.action == actionRemoveFinalizer && isGone && !s.sharesNamespace
	case s.keepsInfrastructure() && s.owned():
		p.action = actionOrphan
	case s.guest.Spec.Paused:
	case !s.hasFinalizer():
		p.action = actionAddFinalizer
	case s.keepsInfrastructure():
	case s.owned() || s.object != nil && s.otherOwner() == "" && s.object.GetDeletionTimestamp() == nil:
		record := &v1alpha1.InfrastructureRecord{CRD: s.object.CRD(), UID: s.object.GetUID()}
		if !s.owned() && p.record != nil && *p.record == *record {
			p.adopt(s, adoptionPeriods*config.PollPeriod, now)
		}
		p.record = record
	}
	switch {
	case p.blocked.Reason != "" || s.usedBy != "":
		p.requeueAfter = config.PollPeriod
	case p.action == actionAdopt || p.action == actionOrphan || p.action == actionDelete:
		p.requeueAfter = cacheDelay // The object may no longer be watched, if its CRD has lost the contract label.
	}
	return p
}

func (p *plan) adopt(s snapshot, interval time.Duration, now time.Time) {
	if ahead := max(p.memory.adoptionsUntil.Sub(now), 0) + interval; ahead > adoptionBurst*interval {
		const text = "Something keeps removing the owner reference from %s; stop it from replacing the whole object"
		p.blocked = conditions.Found("RequestFailing", text, s.objectName())
	} else {
		p.action = actionAdopt
		p.memory.adoptionsUntil = now.Add(ahead)
	}
}

// decideRelease stops node cleanup, then deletes or orphans the infrastructure, and then removes the finalizer.
func decideRelease(s snapshot) (next action, blocked conditions.Finding) {
	switch {
	case s.guest.Spec.Paused && !s.removed():
		blocked = conditions.Found("Paused", "Deletion waits until spec.paused is unset")
	case s.worker.guest != nil:
		blocked = conditions.Found("StoppingCleanup", "Node cleanup is stopping")
	case s.objectErr != nil && !s.namespaceDeleting:
		blocked = s.unreadable()
	case !s.owned():
		next = actionRemoveFinalizer
	case s.orphans() || s.otherOwner() != "":
		next = actionOrphan
	case s.object.GetDeletionTimestamp() == nil:
		next = actionDelete
	default:
		const text = "%s is being deleted, and waits for the controllers of the finalizers %v"
		blocked = conditions.Found("WaitingForInfrastructure", text, s.objectName(), s.object.GetFinalizers())
	}
	return next, blocked
}
