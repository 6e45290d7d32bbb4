//! Finds the call that a server's question belongs to, in the protocols before 2026-07-28.
//!
//! Over HTTP the stream that carries a question tells. A program's one stream does not, so a question
//! waits until no more calls could have asked than there are questions: one that asks cannot end.
//!
//! Invariant: a question that more than one call may have asked is turned down, not guessed at.

use std::collections::BTreeMap;

use rmcp::model::RequestId;
use serde_json::Value;
use tokio::sync::oneshot;

/// How many more questions than calls may wait.
const MOST_SPARE: usize = 16;

pub(super) struct Elicitation {
    pub params: Value,
    /// It takes none if nothing tells whose question this is.
    pub answer: oneshot::Sender<Option<Value>>,
}

#[derive(Default)]
pub(super) struct Desk {
    /// The calls under way, numbered in order.
    seats: BTreeMap<u64, Seat>,
    newest: u64,
    unclaimed: Vec<Unclaimed>,
    /// For each tool that has been tried, whether it has asked without saying for which call.
    asks: BTreeMap<String, bool>,
}

#[derive(Default)]
struct Seat {
    tool: String,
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
    pub fn enter(&mut self, tool: &str) -> (u64, oneshot::Receiver<Elicitation>) {
        self.newest += 1;
        self.seats.insert(self.newest, Seat { tool: tool.into(), ..Seat::default() });
        (self.newest, self.listen(self.newest))
    }

    pub fn has_calls(&self) -> bool {
        !self.seats.is_empty()
    }

    /// None for a tool that has not been tried.
    pub fn asks_namelessly(&self, tool: &str) -> Option<bool> {
        self.asks.get(tool).copied()
    }

    pub fn note_tried(&mut self, tool: String) {
        self.asks.entry(tool).or_default();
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

    /// A call that `is_given_up` has not ended, so it may be the one that asked.
    pub fn leave(&mut self, seat: u64, is_given_up: bool) {
        let Seat { tool, listener, .. } = self.seats.remove(&seat).unwrap_or_default();
        self.note_tried(tool);
        if is_given_up && listener.is_some() {
            let doubtful = self.unclaimed.extract_if(.., |waiting| waiting.origin.is_none() && waiting.newest >= seat);
            doubtful.for_each(|waiting| _ = waiting.question.answer.send(None));
        }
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
                Some(Seat { request: Some(_), listener, .. }) if listener.is_some() => {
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
            self.asks.insert(seat.tool.clone(), true);
            match seat.listener.take_if(|_| certain == 1) {
                Some(listener) => _ = listener.send(waiting.question),
                None => _ = waiting.question.answer.send(None),
            }
        }
        self.unclaimed.extend(nameless);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(desk: &mut Desk, text: &str, origin: Option<i64>) -> oneshot::Receiver<Option<Value>> {
        let (answer, answered) = oneshot::channel();
        desk.receive(Elicitation { params: text.into(), answer }, origin.map(RequestId::Number));
        answered
    }

    #[test]
    fn a_question_waits_until_only_its_own_call_is_left() {
        let mut desk = Desk::default();
        let ((bystander, mut wrong), (_, mut right)) = (desk.enter("ask"), desk.enter("ask"));
        let _open = ask(&mut desk, "why?", None);
        let (_, mut later) = desk.enter("ask");
        assert!(wrong.try_recv().is_err() && right.try_recv().is_err());
        desk.leave(bystander, false);
        assert_eq!(right.try_recv().unwrap().params, "why?");
        assert!(later.try_recv().is_err());
    }

    #[test]
    fn calls_that_ask_together_are_turned_down() {
        let mut desk = Desk::default();
        let mut calls = [desk.enter("ask").1, desk.enter("ask").1];
        let mut answered = [ask(&mut desk, "a", None), ask(&mut desk, "b", None)];
        assert_eq!(answered.each_mut().map(|answer| answer.try_recv()), [Ok(None), Ok(None)]);
        assert!(calls.iter_mut().all(|call| call.try_recv().is_err()));
    }

    #[test]
    fn no_call_inherits_the_question_of_one_that_was_given_up() {
        let mut desk = Desk::default();
        let ((asker, _), (_, mut wrong)) = (desk.enter("ask"), desk.enter("ask"));
        let mut answered = ask(&mut desk, "why?", None);
        desk.leave(asker, true);
        assert!(wrong.try_recv().is_err() && answered.try_recv() == Ok(None));
    }

    #[test]
    fn a_stream_names_its_call_and_a_stray_question_is_dropped() {
        let mut desk = Desk::default();
        assert_eq!(ask(&mut desk, "stray", None).try_recv(), Err(oneshot::error::TryRecvError::Closed));
        let ((first, mut wrong), (second, mut right)) = (desk.enter("ask"), desk.enter("ask"));
        desk.name(first, RequestId::Number(7));
        let _open = ask(&mut desk, "why?", Some(8));
        desk.name(second, RequestId::Number(8));
        assert!(right.try_recv().is_ok() && wrong.try_recv().is_err());
    }
}
