//! Each provider's requests and streams, behind one view of a conversation.
