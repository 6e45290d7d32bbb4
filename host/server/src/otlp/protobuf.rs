//! Writes the three wire types of Protocol Buffers that spans need.

pub trait Message {
    fn write(&self, out: &mut Fields);
}

pub fn encode(message: &impl Message) -> Vec<u8> {
    let mut out = Fields(Vec::new());
    message.write(&mut out);
    out.0
}

pub struct Fields(Vec<u8>);

impl Fields {
    fn varint(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn number(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3).varint(number)
    }

    pub fn fixed(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3 | 1).0.extend(number.to_le_bytes());
        self
    }

    pub fn bytes(&mut self, field: u64, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64).0.extend(bytes.as_ref());
        self
    }

    pub fn messages<'a, M: Message + 'a>(
        &mut self,
        field: u64,
        messages: impl IntoIterator<Item = &'a M>,
    ) -> &mut Self {
        messages.into_iter().fold(self, |out, message| out.bytes(field, encode(message)))
    }
}
