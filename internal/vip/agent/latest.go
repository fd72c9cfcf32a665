package agent

// latest passes values from one sender that never waits. A receiver that is behind gets only the newest.
type latest[T any] chan T

func newLatest[T any]() latest[T] { return make(chan T, 1) }

func (l latest[T]) set(value T) {
	select {
	case <-l:
	default:
	}
	l <- value
}
