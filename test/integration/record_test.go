package integration

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

const recordAnnotation = "planeguard.dev/locks"

func TestTurnSurvivesDamageToItsRecord(t *testing.T) {
	s := startPresetTrio(t, "")
	s.step("with no budget and no operator the agents refuse", func(s *trio) {
		s.operator.Terminate()
		s.Delete("pdb", "-n", s.Namespace, s.BudgetName())
		for _, node := range s.names() {
			require.NoError(s.t, s.drainIsRefused(node, naming("budget")))
		}
	})
	s.subtest("a lock", testLockSurvivesDamage)
}

func TestSlowTurnSurvivesDamageToItsRecordWithNoPreset(t *testing.T) {
	s := startPlainTrio(t)
	s.step("run says that its lock was lost", func(s *trio) {
		run, finish := s.startRunUntil(s.m1)
		s.RequireMaintenance(s.cli, 0, "end --force "+s.m1)
		finish()
		run.requireExit(2, s.m1, "lost")
	})
	s.step("end does not take a missing budget for no lock", func(s *trio) {
		s.lockAndAwaitCopy(s.m1)
		s.operator.Terminate()
		s.Delete("pdb", "-n", s.Namespace, s.BudgetName())
		s.RequireMaintenance(s.cli, 2, "end "+s.m1+" --owner alice", "budget")
	})
	s.step("a budget that is replaced while the operator is down", func(s *trio) {
		earlier := s.copyOfBudget()
		s.lockAndAwaitCopy(s.m2)
		s.operator.Terminate()
		s.replaceBudget(earlier)
		s.RequireEvictable(false, s.m1, s.m3)
		s.restartOperator()
		s.requireStillLocked(s.m2)
	})
	s.subtest("a lock", testLockSurvivesDamage)
}

func testLockSurvivesDamage(s *trio) {
	earlier := s.copyOfBudget()
	annotate := func(s *trio, change string) {
		s.Run("annotate", "--overwrite", "pdb", "-n", s.Namespace, s.BudgetName(), recordAnnotation+change)
	}
	for _, damage := range []struct {
		name string
		do   func(*trio)
	}{
		{"the budget is replaced with an earlier copy", func(s *trio) { s.replaceBudget(earlier) }},
		{"the record is removed", func(s *trio) { annotate(s, "-") }},
		{"the budget is deleted", func(s *trio) {
			s.Delete("pdb", "-n", s.Namespace, s.BudgetName())
			// With no webhook nothing can refuse until it is back.
			cluster.Eventually(s.t, func() error { _, err := s.Budget(); return err })
		}},
		{"the record is truncated", func(s *trio) {
			budget, err := s.Budget()
			require.NoError(s.t, err)
			record := budget.Annotations[recordAnnotation]
			annotate(s, "="+record[:len(record)/2])
		}},
	} {
		s.subtest(damage.name, func(s *trio) {
			s.lockAndAwaitCopy(s.m2)
			damage.do(s)
			s.requireStillLocked(s.m2)
		})
	}
	require.NoError(s.t, s.drainIsRefused(s.m3, naming(s.m2)))
	s.Cordon(s.m3, false)
	s.RequireMaintenance(s.cli, 0, "end "+s.m2+" --owner alice --timeout 1m")
	s.awaitHealthy()
	s.AwaitCondition("Degraded", no)
}

// lockAndAwaitCopy returns once the service account has its copy of alice's lock, and the budget knows of it.
func (s *trio) lockAndAwaitCopy(node string) {
	s.t.Helper()
	s.RequireMaintenance(s.cli, 0, "begin "+node+" --owner alice --timeout 1m")
	cluster.Eventually(s.t, func() error {
		account, err := s.Kube.CoreV1().ServiceAccounts(s.Namespace).Get(s.t.Context(), s.Name+"-guard", metav1.GetOptions{})
		if err != nil {
			return err
		}
		record := account.Annotations[recordAnnotation]
		return errors.Join(s.BudgetIs(2, 2), cluster.Expect(cluster.HasAll(record, node, "Granted"), "the copy is %q", record))
	})
}

// requireStillLocked requires that no other member may go at any time, and that alice's lock is listed again.
func (s *trio) requireStillLocked(node string) {
	s.t.Helper()
	othersStay := func() (err error) {
		for _, other := range s.names() {
			if other != node {
				err = errors.Join(err, s.Evictable(other, false))
			}
		}
		return err
	}
	cluster.Eventually(s.t, func() error {
		require.NoError(s.t, othersStay())
		locks, err := s.cli.List(s.t.Context())
		return errors.Join(err, cluster.Expect(locks[node].Phase == "Granted" && locks[node].Owner == "alice", "the locks are %+v", locks))
	})
	cluster.Consistently(s.t, time.Second, othersStay)
}

// copyOfBudget returns the budget as a backup has it.
func (s *trio) copyOfBudget() string {
	budget, err := s.Budget()
	require.NoError(s.t, err)
	budget.SetGroupVersionKind(policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"))
	budget.ResourceVersion = ""
	manifest, err := json.Marshal(budget)
	require.NoError(s.t, err)
	return string(manifest)
}

func (s *trio) replaceBudget(manifest string) {
	s.t.Helper()
	cluster.Eventually(s.t, func() error { // It can conflict with a write of the status.
		_, err := s.KubectlWithInput(s.t.Context(), manifest, "replace", "-f", "-")
		return err
	})
}
