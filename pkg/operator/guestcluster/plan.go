package guestcluster

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
)

const (
	finalizer = "planeguard.dev/guest-cluster"
	// clusterNameLabel is how Cluster API marks what belongs to one of its Clusters.
	clusterNameLabel = "cluster.x-k8s.io/cluster-name"
)

// snapshot is what one sync of one guest works from.
type snapshot struct {
	guest *v1alpha1.GuestCluster
	// dismissed is why the controller is to let go of every guest, if it is.
	dismissed finding
	// object is the infrastructure, and nil if it is missing or objectErr is set. At the end it comes from no cache.
	object    *infrastructure.Object
	objectErr error
	reserved  bool
	// swept is set if the namespace is being deleted, and has already taken the right to the object with it.
	swept bool
	sight sight
}

// step is the one write that a sync makes, besides the status.
type step string

const (
	stepNone            step = ""
	stepAddFinalizer    step = "add the finalizer"
	stepAdopt           step = "adopt the infrastructure"
	stepDelete          step = "delete the infrastructure"
	stepOrphan          step = "orphan the infrastructure"
	stepRemoveFinalizer step = "remove the finalizer"
)

// plan is what is wanted for one guest.
type plan struct {
	step step
	// record is what the status must hold before the object is adopted.
	record *v1alpha1.InfrastructureRecord
	// waiting is what holds up the end.
	waiting finding
}

// ending reports whether the controller is on its way to letting go of the guest.
func (s snapshot) ending() bool {
	return s.guest.DeletionTimestamp != nil || s.dismissed.reason != ""
}

func (s snapshot) wantsWorker() bool {
	return !s.ending() && !s.guest.Spec.Paused && s.guest.Spec.KubeconfigSecretRef != nil
}

func (s snapshot) owned() bool {
	return s.object != nil && slices.ContainsFunc(s.object.GetOwnerReferences(), s.isGuest)
}

func (s snapshot) isGuest(owner metav1.OwnerReference) bool { return owner.UID == s.guest.UID }

// rival returns who else has a claim on the object, or "".
func (s snapshot) rival() string {
	for _, owner := range s.object.GetOwnerReferences() {
		if !s.isGuest(owner) {
			return fmt.Sprintf("%s %s (UID %s)", owner.Kind, owner.Name, owner.UID)
		}
	}
	if name := s.object.GetLabels()[clusterNameLabel]; name != "" && name != s.guest.Name {
		return "cluster " + name + ", says its label " + clusterNameLabel
	} else if s.reserved {
		return "the operator"
	}
	return ""
}

// decide is a pure function of the snapshot.
func decide(s snapshot) plan {
	p := plan{record: s.guest.Status.Infrastructure}
	held := slices.Contains(s.guest.Finalizers, finalizer)
	switch {
	case s.ending() && !held:
	case s.ending():
		p.step, p.waiting = decideEnd(s)
	case s.guest.Spec.Paused:
	case !held:
		p.step = stepAddFinalizer
	case s.object == nil:
	case s.owned() || s.rival() == "" && s.object.GetDeletionTimestamp() == nil:
		record := &v1alpha1.InfrastructureRecord{CRD: s.object.CRD(), UID: s.object.GetUID()}
		if !s.owned() && p.record != nil && *p.record == *record {
			p.step = stepAdopt
		}
		p.record = record
	}
	return p
}

func decideEnd(s snapshot) (step, finding) {
	// kubectl delete --cascade=orphan counts as the policy.
	orphan := s.dismissed.reason != "" || s.guest.Spec.DeletionPolicy == v1alpha1.DeletionPolicyOrphan ||
		slices.Contains(s.guest.Finalizers, metav1.FinalizerOrphanDependents)
	switch {
	case s.guest.Spec.Paused && s.dismissed.reason == "":
		return stepNone, found("Paused", "Deletion waits until spec.paused is unset")
	case s.sight.running:
		return stepNone, found("StoppingCleanup", "Node cleanup is stopping")
	case s.objectErr != nil && !s.swept:
		return stepNone, s.unreadable()
	case !s.owned():
		return stepRemoveFinalizer, found("Finished", "Nothing of the operator's is left")
	case orphan || s.rival() != "":
		return stepOrphan, found("OrphaningInfrastructure", "%s is being let go", s.objectName())
	case s.object.GetDeletionTimestamp() == nil:
		return stepDelete, found("WaitingForInfrastructure", "%s is being deleted", s.objectName())
	}
	return stepNone, found("WaitingForInfrastructure", "%s is being deleted, and waits for the finalizers %v", s.objectName(), s.object.GetFinalizers())
}

func (s snapshot) objectName() string {
	return s.guest.Spec.InfrastructureRef.Kind + " " + s.guest.Spec.InfrastructureRef.Name
}

func (s snapshot) unreadable() finding {
	switch {
	case errors.Is(s.objectErr, infrastructure.ErrUnknownKind):
		return found("UnknownKind", "%s cannot be used, because %v", s.objectName(), s.objectErr)
	case apierrors.IsForbidden(s.objectErr):
		return found("Forbidden", "The operator has no right to %s: %v", s.objectName(), s.objectErr)
	}
	return found("RequestFailing", "%s cannot be read: %v", s.objectName(), s.objectErr)
}
