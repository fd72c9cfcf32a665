package cluster

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HasAll reports whether the text contains each of the words.
func HasAll(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// conditionIs checks a condition's status, and that its reason or message has all the words.
func conditionIs(all []metav1.Condition, conditionType string, wanted metav1.ConditionStatus, words []string) error {
	c := meta.FindStatusCondition(all, conditionType)
	return Expect(c != nil && c.Status == wanted && HasAll(c.Reason+": "+c.Message, words...), "want %s=%s with %q, have %+v", conditionType, wanted, words, c)
}
