function queue = newQueue(varargin)
    % NEWQUEUE Start a queue, which hands each value to exactly one taker, oldest first.
    %   QUEUE = gpuferry.newQueue returns the ticket of an empty queue. Any process may put and
    %   take. gpuferry.release ends it, with the values that it holds.
    %
    %   QUEUE = gpuferry.newQueue(OPTION, VALUE, ...) takes 'Name', 'Replace', 'Lifetime' and
    %   'Space', as gpuferry.exportArray does, and:
    %     'Capacity'  How many values it holds before a put waits. Default: Inf, since a
    %                 parfor loop that filled it would never let its client take.
    %
    %   Example:
    %     frames = gpuferry.newQueue('Capacity', 16);
    %     gpuferry.put(frames, magic(4));  % in any process
    %     frame = gpuferry.take(frames);   % in any other
    %     gpuferry.release(frames);
    %
    %   See also gpuferry.put, gpuferry.take, gpuferry.closeQueue, gpuferry.temporarySpace.

    queue = gpuferry.internal.call('newQueue', varargin{:});
end
