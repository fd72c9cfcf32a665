package turn

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
)

func budgetWith(text string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{Annotation: text}}}
}

func accountWith(text string) *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{ObjectMeta: budgetWith(text).ObjectMeta}
	account.Labels = map[string]string{config.NameLabel: "server"}
	return account
}

func TestATurnSurvivesDamageToItsRecord(t *testing.T) {
	alice := func(phase Phase) string { return Record{lock("alice", phase)}.Encode() }
	truncated := alice(Granted)[:40]
	for name, test := range map[string]struct {
		budget  *policyv1.PodDisruptionBudget
		account *corev1.ServiceAccount
		// want is the record, of which the last turn must be held, or else "unreadable".
		want string
	}{
		"both have it":                         {budgetWith(alice(Granted)), accountWith(alice(Granted)), "m1 alice Granted"},
		"the budget is deleted":                {nil, accountWith(alice(Granted)), "m1 alice Granted"},
		"it is restored from before the lock":  {budgetWith(""), accountWith(alice(Granted)), "m1 alice Granted"},
		"or from before the grant":             {budgetWith(alice(Preparing)), accountWith(alice(Granted)), "m1 alice Preparing"},
		"or from before the end":               {budgetWith(alice(Granted)), accountWith(alice(Ended)), "m1 alice Ended"},
		"its record is truncated":              {budgetWith(truncated), accountWith(alice(Granted)), "m1 alice Granted"},
		"or has a phase that does not exist":   {budgetWith(`[{"node":"m1"}]`), accountWith(alice(Granted)), "m1 alice Granted"},
		"the copy has yet to learn of the end": {budgetWith(alice(Ended)), accountWith(alice(Granted)), "m1 alice Ended"},
		"the copy is truncated":                {budgetWith(alice(Granted)), accountWith(truncated), "m1 alice Granted"},
		"the service account is deleted":       {budgetWith(alice(Granted)), nil, "m1 alice Granted"},
		"both are truncated":                   {budgetWith(truncated), accountWith(truncated), "unreadable"},
		"one is truncated, and the other gone": {budgetWith(truncated), nil, "unreadable"},
		"or the other way round":               {nil, accountWith(truncated), "unreadable"},
		"someone else's account has no copy":   {budgetWith(truncated), &corev1.ServiceAccount{}, "unreadable"},
		"a later request keeps its place": {
			budgetWith(Record{lock("bob", Waiting)}.Encode()), accountWith(alice(Granted)), "m1 bob Waiting, m1 alice Granted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			record, err := Read(test.budget, test.account)
			if test.want == "unreadable" {
				require.ErrorContains(t, err, "there is no good copy")
				return
			}
			require.NoError(t, err)
			require.Equal(t, test.want, record.text())
			require.True(t, record.IsAway("m1"))
		})
	}
}

func TestTheCopyDoesNotBringBackALockThatIsFreed(t *testing.T) {
	record, err := Read(budgetWith(Record{lock("alice", Freed)}.Encode()), accountWith(Record{lock("alice", Granted)}.Encode()))
	require.NoError(t, err)
	require.False(t, record.IsAway("m1"))
}

func TestAGrantThatNeverReachedTheBudgetIsNoYes(t *testing.T) {
	unfinished := lock("alice", Granted)
	unfinished.Reboot = true // It has that from the lock whose place it was to take, which the budget still has.
	record, err := Read(budgetWith(Record{lock("alice", Preparing)}.Encode()), accountWith(Record{unfinished}.Encode()))
	require.NoError(t, err)
	require.False(t, record[0].Reboot, "a grant in the next boot would wait for one more reboot")

	record, err = Read(budgetWith(""), accountWith(record.Copy().Encode()))
	require.NoError(t, err)
	require.True(t, record[0].Held() && record[0].Pending())
}

func TestTheCopyChangesOnlyWithAGrantOrAnEnd(t *testing.T) {
	held := lock("alice", Granted)
	want := Record{held}.Copy().Encode()
	held.RenewedAt, held.WaitingFor = metav1.NewTime(start.Add(time.Hour)), "something"
	rollout := grant(New(Rollout, "m2", Waiting, start), Member{}, start)
	require.Equal(t, want, Record{held, lock("bob", Waiting), lock("carol", Freed), rollout}.Copy().Encode())
}

// The text has every field that the release before turns (8bafad9) wrote, and may never be changed.
func TestAnEarlierReleasesRecordOpensWhole(t *testing.T) {
	const stored = `[{"node":"m1","owner":"alice","reason":"firmware","reboot":true,"endsAtReboot":true,"phase":"Granted",` +
		`"renewedAt":"2026-12-30T09:27:40Z","grantedAt":"2026-12-30T09:27:46Z","bootID":"first","drainedIn":"0123"},` +
		`{"node":"m2","owner":"bob","phase":"Waiting","renewedAt":"2026-12-30T09:28:00Z","waitingFor":"etcd","unverified":true}]`
	record, err := Read(budgetWith(stored), nil)
	require.NoError(t, err)
	require.JSONEq(t, stored, record.Encode())

	w := newWorld()
	w.record = record
	w.step()
	require.Equal(t, "m1 alice Granted, m2 bob Waiting(Rule)", w.record.text())
}

func TestValidate(t *testing.T) {
	for name, test := range map[string]struct{ owner, reason, want string }{
		"a no-break space is text":          {"alice", "disk\u00a02", ""},
		"so are other scripts":              {"アリス", "замена\u3000диска", ""},
		"the limits count characters":       {strings.Repeat("é", 128), strings.Repeat("é", 256), ""},
		"an owner is needed":                {"", "", "^owner is empty"},
		"it cannot pass for a drain":        {"planeguard.dev/Drain", "", "^owner .* is planeguard's own"},
		"an owner can be too long":          {strings.Repeat("a", 129), "", "^owner has 129 characters"},
		"and so can a reason":               {"alice", strings.Repeat("a", 257), "^reason has 257 characters"},
		"a second line is refused":          {"alice", "a\nb", "^reason .* one line"},
		"as is a line separator":            {"alice", "a\u2028b", "^reason .* one line"},
		"and a terminal's escape":           {"\x1b[2J", "", "^owner .* one line"},
		"and bytes that are not characters": {"alice", "\xff", "^reason .* one line"},
	} {
		err := Request{Owner: test.owner, Reason: test.reason}.Validate()
		if test.want == "" {
			require.NoError(t, err, name)
		} else {
			require.Regexp(t, test.want, err, name)
		}
	}
}
