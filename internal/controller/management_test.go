package controller

import (
	"testing"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/management"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

func TestRemovedDeletesNothingForAnOperatorThatIsNotRemovable(t *testing.T) {
	reader := ManagementReader{Operator: v1helpers.NewFakeOperatorClient(&operatorv1.OperatorSpec{ManagementState: operatorv1.Removed}, &operatorv1.OperatorStatus{}, nil)}
	m, err := reader.Read()
	require.NoError(t, err)
	require.Equal(t, conditional.Delete, m.Decision)

	management.SetOperatorNotRemovable()
	t.Cleanup(management.SetOperatorRemovable)
	m, err = reader.Read()
	require.NoError(t, err)
	require.Equal(t, conditional.Create, m.Decision)
}
