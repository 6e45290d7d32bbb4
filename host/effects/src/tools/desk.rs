//! Finds the call that a server's question belongs to, in the protocols before 2026-07-28.
//!
//! Over HTTP the stream that carries a question tells. A program's one stream does not, so a question
//! waits until no more calls could have asked than there are questions: one that asks cannot end.

use std::collections::BTreeMap;

use rmcp::model::RequestId;
use serde_json::Value;
use tokio::sync::oneshot;

/// How many more questions than calls may wait.
const MOST_SPARE: usize = 16;

pub(super) struct Elicitation {
    pub params: Value,
    pub answer: oneshot::Sender<Value>,
}

#[derive(Default)]
pub(super) struct Desk {
    /// The calls under way, numbered in order.
    seats: BTreeMap<u64, Seat>,
    newest: u64,
    unclaimed: Vec<Unclaimed>,
}

#[derive(Default)]
struct Seat {
    request: Option<RequestId>,
    /// None while a person has the call's last question.
    listener: Option<oneshot::Sender<Elicitation>>,
}

struct Unclaimed {
    question: Elicitation,
    origin: Option<RequestId>,
    /// No later call had been made when it came.
    newest: u64,
}

impl Desk {
    /// Comes before the call is sent.
    pub fn enter(&mut self) -> (u64, oneshot::Receiver<Elicitation>) {
        self.newest += 1;
        self.seats.insert(self.newest, Seat::default());
        (self.newest, self.listen(self.newest))
    }

    pub fn has_calls(&self) -> bool {
        !self.seats.is_empty()
    }

    pub fn name(&mut self, seat: u64, request: RequestId) {
        self.seats.entry(seat).or_default().request = Some(request);
        self.hand_out();
    }

    pub fn listen(&mut self, seat: u64) -> oneshot::Receiver<Elicitation> {
        let (listener, question) = oneshot::channel();
        self.seats.entry(seat).or_default().listener = Some(listener);
        self.hand_out();
        question
    }

    pub fn leave(&mut self, seat: u64) {
        self.seats.remove(&seat);
        self.hand_out();
    }

    /// The question is dropped if no call can have asked it.
    pub fn receive(&mut self, question: Elicitation, origin: Option<RequestId>) {
        if self.unclaimed.len() < self.seats.len() + MOST_SPARE {
            self.unclaimed.push(Unclaimed { question, origin, newest: self.newest });
            self.hand_out();
        }
    }

    fn hand_out(&mut self) {
        let mut nameless = Vec::new();
        for waiting in std::mem::take(&mut self.unclaimed) {
            let may_have_asked =
                |seat: &&mut Seat| waiting.origin.is_none() || seat.request.is_none() || seat.request == waiting.origin;
            let asker = self.seats.range_mut(..=waiting.newest).map(|(_, seat)| seat).find(may_have_asked);
            match asker.filter(|_| !waiting.question.answer.is_closed()) {
                None => {}
                Some(_) if waiting.origin.is_none() => nameless.push(waiting),
                Some(Seat { request: Some(_), listener }) if listener.is_some() => {
                    listener.take().map(|listener| listener.send(waiting.question));
                }
                Some(_) => self.unclaimed.push(waiting),
            }
        }
        if nameless.is_empty() {
            return;
        }
        let mut listening = Vec::from_iter(self.seats.iter_mut().filter(|(_, seat)| seat.listener.is_some()));
        let could_ask = |waiting: &Unclaimed| listening.partition_point(|(number, _)| **number <= waiting.newest);
        let certain = (1..).zip(&nameless).map(|(questions, last)| (questions, could_ask(last)));
        let certain = certain.filter(|(questions, calls)| calls <= questions).last().map_or(0, |(_, calls)| calls);
        for (waiting, (_, seat)) in nameless.drain(..certain).zip(&mut listening) {
            seat.listener.take().map(|listener| listener.send(waiting.question));
        }
        self.unclaimed.extend(nameless);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(desk: &mut Desk, text: &str, origin: Option<i64>) -> oneshot::Receiver<Value> {
        let (answer, answered) = oneshot::channel();
        desk.receive(Elicitation { params: text.into(), answer }, origin.map(RequestId::Number));
        answered
    }

    #[test]
    fn a_question_waits_until_only_its_own_call_is_left() {
        let mut desk = Desk::default();
        let ((bystander, mut wrong), (_, mut right)) = (desk.enter(), desk.enter());
        let _open = ask(&mut desk, "why?", None);
        let (_, mut later) = desk.enter();
        assert!(wrong.try_recv().is_err() && right.try_recv().is_err());
        desk.leave(bystander);
        assert_eq!(right.try_recv().unwrap().params, "why?");
        assert!(later.try_recv().is_err());
    }

    #[test]
    fn calls_that_all_ask_get_a_question_each() {
        let mut desk = Desk::default();
        let mut calls = [desk.enter().1, desk.enter().1];
        let _open = [ask(&mut desk, "a", None), ask(&mut desk, "b", None)];
        assert_eq!(calls.each_mut().map(|call| call.try_recv().unwrap().params), ["a", "b"]);
    }

    #[test]
    fn a_stream_names_its_call_and_a_stray_question_is_dropped() {
        let mut desk = Desk::default();
        assert_eq!(ask(&mut desk, "stray", None).try_recv(), Err(oneshot::error::TryRecvError::Closed));
        let ((first, mut wrong), (second, mut right)) = (desk.enter(), desk.enter());
        desk.name(first, RequestId::Number(7));
        let _open = ask(&mut desk, "why?", Some(8));
        desk.name(second, RequestId::Number(8));
        assert!(right.try_recv().is_ok() && wrong.try_recv().is_err());
    }
}
