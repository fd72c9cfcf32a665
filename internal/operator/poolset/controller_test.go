package poolset

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/informers"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
)

// library-go ends the process when a cache has not filled in ten minutes.
func TestMissingPoolCRDDoesNotEndTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		neverFilled := externalversions.NewSharedInformerFactory(nil, 0).Planeguard().V1alpha1()
		c := New(Dependencies{
			PlaneGuards: neverFilled.PlaneGuards(), Pools: neverFilled.VirtualIPPools(), Recorder: controller.NewLoggingRecorder("test"),
			Grants:     informers.NewSharedInformerFactory(nil, 0).Core().V1().ConfigMaps(),
			StaticPods: informers.NewSharedInformerFactory(nil, 0).Core().V1().Pods(),
			Operator:   v1helpers.NewFakeOperatorClient(&operatorv1.OperatorSpec{}, &operatorv1.OperatorStatus{}, nil),
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		c.Run(ctx, 1)
		require.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
		require.False(t, c.UpToDate())
	})
}
