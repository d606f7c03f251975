package sshd

import (
	"sync"
)

// A memo makes each value once, however many goroutines ask. It forgets a failure that may pass.
type memo[T any] struct {
	mutex  sync.Mutex
	makers map[string]func() (T, error)
	made   []T
}

func (m *memo[T]) get(key string, create func() (T, error)) (T, error) {
	m.mutex.Lock()
	if m.makers == nil {
		m.makers = map[string]func() (T, error){}
	}
	if m.makers[key] == nil {
		m.makers[key] = sync.OnceValues(func() (T, error) {
			value, err := create()
			m.mutex.Lock()
			defer m.mutex.Unlock()
			if err == nil {
				m.made = append(m.made, value)
			} else if !IsFinal(err) {
				delete(m.makers, key)
			}
			return value, err
		})
	}
	maker := m.makers[key]
	m.mutex.Unlock()
	return maker()
}

// forget has the next caller make the value anew.
func (m *memo[T]) forget(key string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.makers, key)
}

func (m *memo[T]) each(visit func(T)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, value := range m.made {
		visit(value)
	}
}
