package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

const (
	poolAddress  = kubeadm.Front4 + "110"
	spareAddress = kubeadm.Front4 + "111"
)

// settings are what the administrator keeps changing.
type settings struct{ ownedByNode, spareAddress, guardImage, operatorImage bool }

func imageOf(upgraded bool) string {
	if upgraded {
		return kubeadm.UpgradeImage
	}
	return kubeadm.Image
}

func (s *soak) manifest() string {
	manifest := cluster.PlaneGuardWith()
	if !s.GuardOff {
		manifest = cluster.PlaneGuardWith(fmt.Sprintf("{name: %s, preset: Kubeadm, minReadySeconds: 2, ownedByNode: %t, image: %q}",
			guardName, s.settings.ownedByNode, imageOf(s.settings.guardImage)))
	}
	addresses := cluster.List(poolAddress)
	if s.settings.spareAddress {
		addresses = cluster.List(poolAddress, spareAddress)
	}
	return manifest + "  virtualIPPools: [{name: soak, spec: {tolerations: [{operator: Exists}], addresses: " + addresses + ", " +
		cluster.ServiceRanges(serviceRange) + "}}]\n"
}

// administer does something to the operator, whatever else is going on.
func (s *soak) administer(ctx context.Context, random *rand.Rand) {
	choice := random.IntN(8)
	if !pause(ctx, random, 10, 40) {
		return
	}
	apply := func(ctx context.Context) error { return s.lab.ViaEndpoint.Apply(ctx, s.manifest()) }
	switch choice {
	case 0:
		s.toggle(&s.settings.ownedByNode, ConfigEdited, "guard", apply)
	case 1:
		s.toggle(&s.settings.spareAddress, ConfigEdited, "pool", apply)
	case 2:
		s.toggle(&s.settings.guardImage, ImageChanged, "guard", apply)
	case 3:
		s.toggle(&s.settings.operatorImage, ImageChanged, "operator", func(ctx context.Context) error {
			return s.lab.ViaEndpoint.Install(ctx, s.Planeguard, "--image", imageOf(s.settings.operatorImage))
		})
	case 4, 5:
		s.killLeader(ctx)
	default:
		s.refuseHostCalls(ctx)
	}
}

func (s *soak) toggle(setting *bool, kind Kind, subject string, apply func(context.Context) error) {
	began := time.Now()
	*setting = !*setting
	s.keepTrying(s.lifetime, "change the "+subject, func() error {
		attempt, cancel := context.WithTimeout(s.lifetime, 30*time.Second)
		defer cancel()
		return apply(attempt)
	})
	s.record(kind, subject, began, time.Now(), "")
}

// killLeader returns when there is a leader again.
func (s *soak) killLeader(ctx context.Context) {
	client := s.client()
	var killed *corev1.Pod
	if !s.keepTrying(ctx, "kill the leader", func() (err error) {
		if killed, err = client.Leader(ctx); err != nil {
			return err
		}
		return kubeadm.KillOperator(killed.Name)
	}) {
		return
	}
	from := time.Now()
	s.keepTrying(s.lifetime, "see a new leader", func() error {
		lease, err := client.Lease(s.lifetime)
		return errors.Join(err, cluster.Expect(err != nil || lease.Spec.AcquireTime != nil && lease.Spec.AcquireTime.After(from), "there is none"))
	})
	s.record(OperatorKilled, killed.Spec.NodeName, from, time.Now(), "")
}

// refuseHostCalls takes away the right to ask about the guest's machines, for longer than a confirmation lasts.
func (s *soak) refuseHostCalls(ctx context.Context) {
	bindings, began := s.client().Kube.RbacV1().ClusterRoleBindings(), time.Now()
	binding, err := bindings.Get(ctx, "planeguard-guests", metav1.GetOptions{})
	if err != nil {
		return
	}
	if bindings.Delete(ctx, binding.Name, metav1.DeleteOptions{}) == nil {
		sleep(ctx, 4*confirmFor)
		s.record(HostRefusing, "", began, time.Now(), "")
	}
	binding.ObjectMeta = metav1.ObjectMeta{Name: binding.Name, Labels: binding.Labels}
	s.keepTrying(s.lifetime, "restore the operator's rights", func() error {
		_, err := bindings.Create(s.lifetime, binding, metav1.CreateOptions{})
		return unless(apierrors.IsAlreadyExists, err)
	})
}

// unless drops the error of a request that an earlier, unanswered one has made needless.
func unless(needless func(error) bool, err error) error {
	if needless(err) {
		return nil
	}
	return err
}
