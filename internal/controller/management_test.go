package controller

import (
	"testing"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/management"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
)

func TestRemovedDeletesNothingForAnOperatorThatIsNotRemovable(t *testing.T) {
	reader := NewManagementReader(v1helpers.NewFakeOperatorClient(&operatorv1.OperatorSpec{ManagementState: operatorv1.Removed}, &operatorv1.OperatorStatus{}, nil), Conditionals{})
	m, err := reader.Read()
	require.NoError(t, err)
	require.Equal(t, operatorv1.Removed, m.State)

	management.SetOperatorNotRemovable()
	t.Cleanup(management.SetOperatorRemovable)
	m, err = reader.Read()
	require.NoError(t, err)
	require.Equal(t, operatorv1.Managed, m.State)
}
