function [A, ok] = take(varargin)
    % TAKE Remove the oldest value from a queue, and return it.
    %   A = gpuferry.take(QUEUE) waits for a value of the queue that QUEUE, a ticket or a name,
    %   stands for. No other process gets that value. If the call fails or its process dies, the
    %   value goes back to the front. A queue that is closed and empty gives gpuferry:closed.
    %
    %   [A, OK] = gpuferry.take(QUEUE) returns [] and false there instead. A timeout is still
    %   an error, so that a slow producer isn't taken for the end.
    %
    %   ... = gpuferry.take(QUEUE, OPTION, VALUE, ...) takes 'Location', 'Route' and 'Space', as
    %   gpuferry.importArray does, and:
    %     'Timeout'   Seconds, or a duration, to wait for a value or for the name. Default: Inf.
    %
    %   Example:
    %     frames = gpuferry.newQueue;
    %     gpuferry.put(frames, magic(4));
    %     gpuferry.closeQueue(frames);
    %     [frame, ok] = gpuferry.take(frames);
    %     while ok
    %         disp(frame);
    %         [frame, ok] = gpuferry.take(frames);
    %     end
    %     gpuferry.release(frames);
    %
    %   See also gpuferry.newQueue, gpuferry.put, gpuferry.closeQueue.

    ok = true;
    try
        [pending, A] = gpuferry.internal.gateway('take', varargin{:});
        if pending
            A = gpuferry.internal.resume(pending, 'take', varargin);
        end
    catch failure
        if nargout < 2 || ~strcmp(failure.identifier, 'gpuferry:closed')
            rethrow(gpuferry.internal.explainFailure(failure, 'take', varargin));
        end
        [A, ok] = deal([], false);
    end
end
